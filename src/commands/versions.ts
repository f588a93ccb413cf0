import { arch, release, type } from "node:os";
import { VERSION } from "../common/version.js";
import { columns } from "../output/text.js";
import type { Command } from "./command.js";

export const version: Command = async ({ printText }) => {
  await printText(`saltern ${VERSION}`);
  return undefined;
};

export const versionsReport: Command = async ({ printText }) => {
  const rows = [
    ["saltern:", VERSION],
    ["Node:", process.versions.node],
    ["OpenSSL:", process.versions.openssl],
    ["System:", `${type()} ${release()} ${arch()}`],
  ];
  await printText(columns(rows).join("\n"));
  return undefined;
};
