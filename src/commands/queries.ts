import { type Command, refuseWords, selectionOf, splitArguments, usageError } from "./command.js";

export const query: Command = async (context) => {
  const { flags } = context;
  const fields = flags["full-query"] ? "full" : flags["select-query"] ? "selected" : "summary";
  return (await context.open()).query({ ...selectionOf(context), fields });
};

export const listProviders: Command = async ({ words, open }) => {
  refuseWords(words, "--list-providers");
  return (await open()).listProviders();
};

export const listProfiles: Command = async ({ flags, words, open }) => {
  refuseWords(words, "--list-profiles");
  return (await open()).listProfiles(flags["list-profiles"] ?? "all");
};

export const catalog: Command = async ({ flags, words, signal, open }) => {
  const kind = flags["list-images"] ? "images" : flags["list-sizes"] ? "sizes" : "locations";
  refuseWords(words, `--list-${kind}`);
  return (await open()).catalog({ kind, provider: flags[`list-${kind}`] ?? "all", signal });
};

export const callFunction: Command = async ({ flags, words, signal, open }) => {
  const [name = "", provider = ""] = flags.function ?? [];
  const { names, args } = splitArguments(words);
  if (provider.startsWith("-") || provider.includes("=") || names.length > 0) {
    throw usageError("-f takes a function, a provider, and then only arguments as KEY=VALUE.");
  }
  return (await open()).callFunction({ name, provider, args, signal });
};

export const updateBootstrap: Command = async ({ words, signal, open }) => {
  refuseWords(words, "-u");
  return (await open()).updateBootstrap({ signal });
};
