/** Loads code that is not ours. A file of its own, because the command's loader supplies it (see code-cache.ts). */
// biome-ignore lint/suspicious/noExplicitAny: as for `import()` itself
export function importUrl(url: string): Promise<{ default?: any }> {
  return import(url);
}
