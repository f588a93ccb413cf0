import { describe, test } from "vitest";
import { LARGE, works } from "./servers.mjs";

/** `root` is the lab's namespace with its throw-away hosts; `salt` is real Salt on PATH. */
export type Need =
  | "root"
  | "sshd"
  | "openssh10"
  | "ansible"
  | "systemd"
  | "tcsh"
  | "fish"
  | "busybox"
  | "docker"
  | "etcd"
  | "moto"
  | "libvirt"
  | "actionlint"
  | "python"
  | "script"
  | "vcsim"
  | "salt";

const known = new Map<Need, boolean>();

export function has(need: Need): boolean {
  if (need === "root") return Boolean(process.env.SALTERN_LAB) && has("sshd");
  if (need === "salt" && process.env.SALTERN_LAB_SALT) return true;
  if (LARGE.includes(need)) return works(need);
  if (!known.has(need)) known.set(need, process.env.SALTERN_LAB_HAS?.split(",").includes(need) ?? works(need));
  return known.get(need) === true;
}

function reasonFor(need: Need): string {
  if (need === "root") return "root, namespaces and OpenSSH, through `npm test`";
  return need === "salt" ? "real Salt on PATH" : `${need}, which is not installed`;
}

function gate<Api extends typeof test | typeof describe>(api: Api, needs: Need[]) {
  const missing = needs.filter((need) => !has(need));
  const reason = `needs ${missing.map(reasonFor).join(" and ")}`;
  const required = process.env.CI === "true" && missing.length > 0 && !missing.includes("salt");
  return (name: string, body: Parameters<Api>[2], timeoutMs?: number): void => {
    if (missing.length === 0) api(name, body, timeoutMs);
    else if (!required) api.skipIf(true)(`${name} [${reason}]`, body);
    else
      test(name, () => {
        throw new Error(`This ${reason}, and under CI=true nothing is skipped.`);
      });
  };
}

/** `testWith("root", "moto")(name, body)`: a test that is skipped, with the reason, where it cannot run. */
export const testWith = (...needs: Need[]) => gate(test, needs);
/** The same for a group, whose hooks then do not run either. */
export const describeWith = (...needs: Need[]) => gate(describe, needs);
