type Ssh2 = typeof import("ssh2");

let loading: Promise<Ssh2> | undefined;

/** ssh2 is slow to load, and many commands never log in. */
export function loadSsh2(): Promise<Ssh2> {
  loading ??= import("ssh2").then((module) => module.default);
  return loading;
}
