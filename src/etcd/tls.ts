import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { isIP } from "node:net";
import { checkServerIdentity, createSecureContext, type SecureContext } from "node:tls";
import type * as Grpc from "@grpc/grpc-js";
import { ConfigError, messageOf } from "../common/errors.js";
import { registerSecret } from "../common/secrets.js";
import type { EtcdProfile } from "./profile.js";

function unusable(what: string, error: unknown): ConfigError {
  return new ConfigError({ code: "bad-etcd-file", message: `Cannot use ${what}: ${messageOf(error)}.` });
}

function readPem(setting: string, path: string | undefined): Buffer | undefined {
  if (path === undefined) return undefined;
  try {
    const pem = readFileSync(path);
    if (!pem.includes("-----BEGIN ")) throw new Error("it is not in PEM format");
    if (pem.includes("PRIVATE KEY-----")) registerSecret(pem.toString());
    return pem;
  } catch (error) {
    throw unusable(`${setting} ${path}`, error);
  }
}

export function secureContextOf(files: NonNullable<EtcdProfile["tls"]>): SecureContext {
  const ca = readPem("etcd.ca", files.ca);
  const cert = readPem("etcd.client_cert", files.cert);
  const key = readPem("etcd.client_key", files.key);
  try {
    return createSecureContext({ ca, cert, key });
  } catch (error) {
    throw unusable(`etcd.client_cert ${files.cert} with etcd.client_key ${files.key}`, error);
  }
}

/** The gRPC options that reach `endpoint` over TLS, and check that the certificate is that host's. */
export function overTls(endpoint: string, context: SecureContext): Grpc.ClientOptions {
  // A channel must come from the copy of gRPC that etcd3 uses.
  const grpc: typeof Grpc = createRequire(createRequire(import.meta.url).resolve("etcd3"))("@grpc/grpc-js");
  const host = endpoint.replace(/:\d+$|[[\]]/g, "");
  const credentials = grpc.credentials.createFromSecureContext(context, {
    checkServerIdentity: (_, certificate) => checkServerIdentity(host, certificate),
  });
  return {
    // gRPC would send an IP address as the server's name, which TLS forbids and Node warns of.
    ...(isIP(host) && { "grpc.ssl_target_name_override": "etcd.invalid" }),
    channelFactoryOverride: (address, _, options) => new grpc.Channel(address, credentials, options),
  };
}
