declare const SALTERN_VERSION: string | undefined;

/** The build fills this in from package.json. */
export const VERSION: string = typeof SALTERN_VERSION === "string" ? SALTERN_VERSION : "0.0.0-source";
