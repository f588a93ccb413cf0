import yargs from "yargs";
import { type Command, refuseWords } from "./command.js";

/** The script for the shell in `$SHELL`. It calls back with `--get-yargs-completions`. */
export const completion: Command = async ({ words }) => {
  refuseWords(words, "completion");
  yargs().scriptName("saltern").completion("completion").showCompletionScript();
};
