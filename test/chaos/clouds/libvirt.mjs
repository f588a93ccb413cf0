// libvirtd's test driver, with a stranger's things in it. See ../world.mjs for what a cloud offers.
import { execFileSync } from "node:child_process";
import { setTimeout as pause } from "node:timers/promises";
import { startLibvirt } from "../../lab/libvirt/server.mjs";

const READS = ["list", "dumpxml", "domifaddr", "vol-list"];
const REMOVALS = ["destroy", "undefine", "vol-delete"];

async function inflict({ kind, after, ms }) {
  if (kind === "cloud-lost") return after ? "drop-reply" : "drop-request";
  if (kind === "cloud-throttled") return { message: "cannot acquire state change lock" };
  if (kind === "cloud-failed") return { message: "Input/output error" };
  return after ? { holdReply: () => pause(ms) } : pause(Math.min(ms, 500));
}

export default async function libvirt(_login, namesakes, judge) {
  const fake = await startLibvirt({ hosts: true });
  const os = "<memory>65536</memory><os><type>hvm</type></os>";
  for (const name of ["bystander", ...namesakes])
    await fake.define(`<domain type="test"><name>${name}</name>${os}</domain>`);
  fake.onRequest(({ name }) => {
    const classes = {
      any: true,
      change: !READS.includes(name),
      launch: name === "define",
      removal: REMOVALS.includes(name),
    };
    const { fault, beforeReply } = judge(classes);
    return fault ? inflict(fault) : beforeReply && { holdReply: beforeReply };
  });

  function look() {
    const text = execFileSync(
      "virsh",
      ["-q", "-c", fake.directUrl, "list --all --uuid --name; vol-list default-pool"],
      { encoding: "utf8" },
    );
    const machines = [...text.matchAll(/^([0-9a-f-]{36}) (\S+)/gm)].map(([, id, name]) => {
      const guest = fake.guests.get(name);
      const marks = [id, id.replaceAll("-", "")];
      return { kind: "machine", id, owner: name, marks, state: `${name},${Boolean(guest)}`, root: guest?.host.root };
    });
    const volumes = [...text.matchAll(/\/default-pool\/(\S+)/g)].map(([path, name]) => {
      // A domain that is named as left behind stands for its volumes, which it lists.
      const machine = machines.find(({ id }) => name.includes(id.slice(0, 8)));
      return { kind: "volume", id: path, owner: machine?.owner, marks: [path, ...(machine?.marks ?? [])], state: "" };
    });
    return [...machines, ...volumes];
  }

  return {
    provider: fake.provider,
    profile: { ...fake.profile, clone_strategy: "quick" },
    extras: { clone_strategy: "full" },
    secrets: [],
    doubled: new Set(),
    lag() {},
    hosts: (name) => [fake.guests.get(name)?.host ?? []].flat(),
    settle: () => fake.settle(),
    look,
    stop: () => fake.stop(),
  };
}
