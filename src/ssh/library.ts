import type * as Ssh2 from "ssh2";

interface Library {
  Client: typeof Ssh2.Client;
  parseKey: typeof Ssh2.utils.parseKey;
}

let loading: Promise<Library> | undefined;

/** ssh2 is slow to load, and many commands never log in. Its entry would also load its server, HTTP and TLS. */
export function loadSsh2(): Promise<Library> {
  // @ts-expect-error These files have no types of their own.
  loading ??= Promise.all([import("ssh2/lib/client.js"), import("ssh2/lib/protocol/keyParser.js")]).then(
    ([client, keys]) => ({ Client: client.default, parseKey: keys.default.parseKey }),
  );
  return loading;
}
