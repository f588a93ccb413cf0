/** Ends a command with this exit code, and the message on stderr. */
export class Exit extends Error {
  override name = "Exit";
  readonly exitCode: number;

  constructor(exitCode: number, message: string) {
    super(message);
    this.exitCode = exitCode;
  }
}

/** The release that the stand-in claims to be. The tests set the variable, so that it can play several. */
export const SALT_VERSION = process.env.SALTERN_STAND_IN_VERSION ?? "3006.0";

export function versionLine(command: string): string {
  return `${command} ${SALT_VERSION} (saltern stand-in)`;
}

/** The words for anything that real Salt does and the stand-in does not. */
export function cannot(what: string): string {
  return `The stand-in cannot ${what}. Use real Salt for that.`;
}
