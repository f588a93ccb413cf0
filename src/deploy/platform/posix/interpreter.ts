/**
 * What the kernel would run a file with: the words of its `#!` line, or none for a compiled program. Naming that
 * ourselves works where the temp folder is mounted noexec.
 */
export function interpreterOf(content: Buffer): string[] {
  const head = content.subarray(0, 512);
  const [, program, argument] = /^#![ \t]*(\S+)[ \t]*(.*\S)?/.exec(head.toString()) ?? [];
  if (program === undefined) return head.includes(0) ? [] : ["/bin/sh"];
  return argument ? [program, argument] : [program];
}
