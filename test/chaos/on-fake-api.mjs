// What the clouds that are built on test/lab/fake-api.mjs have in common.
import { setTimeout as pause } from "node:timers/promises";

async function inflict({ kind, after, status, ms }) {
  if (kind === "cloud-lost") return after ? "drop-reply" : "drop-request";
  if (kind === "cloud-throttled") return { status: 429 };
  if (kind === "cloud-failed") return { status, after: after && status === 500 };
  return after ? { holdReply: pause(ms) } : pause(Math.min(ms, 500));
}

/** `machines()` lists each as `{id, name, token, state, host}`, and `others()` the other things that `look` shows. */
export function onFakeApi(fake, judge, { classesOf, machines, others = () => [] }) {
  fake.onRequest((request) => {
    const { fault, beforeReply } = judge({ any: true, ...classesOf(request) });
    return fault ? inflict(fault) : beforeReply && { holdReply: pause(0).then(beforeReply) };
  });
  const thingOf = ({ id, name, token, state, host }) => {
    return { kind: "machine", id, owner: name, marks: [id, token], state: [name, state].join(), root: host?.root };
  };
  return {
    provider: fake.provider,
    profile: fake.profile,
    hosts: (wanted) => machines().flatMap(({ name, host }) => (name === wanted && host ? [host] : [])),
    look: () => [...machines().map(thingOf), ...others()],
    settle: () => fake.settle(),
    stop: () => fake.stop(),
  };
}
