// The two pure decisions of a create: what becomes of a name, and what follows a failure.
import { expect, test } from "vitest";
import { respondTo } from "../../src/fleet/machine/policy.js";
import { decide } from "../../src/fleet/plan/decide.js";

const FRESH = { status: "unfinished", existingHost: false, resumed: false, recorded: true, deploying: true };

test.each([
  ["a new machine", {}, "undo", "keepMachine", "undo"],
  ["one whose record could not be written", { recorded: false, deploying: false }, "report", "report", "report"],
  ["one that failed before the deploy", { deploying: false }, "undo", "keepMachine", "undo"],
  ["one whose lock is lost", { lockLost: true }, "abandon", "abandon", "abandon"],
  ["one whose master could not be asked", { masterUnreachable: true }, "keepAll", "keepAll", "keepAll"],
  ["one whose follow-up failed", { status: "verified", proved: true }, "keepAll", "keepAll", "undo"],
  ["one that an earlier run kept", { resumed: true }, "keepMachine", "keepMachine", "undo"],
  ["the same, untouched by this run", { resumed: true, deploying: false }, "keepAll", "keepAll", "undo"],
  ["a finished one", { status: "finished", resumed: true }, "report", "report", "report"],
  ["a host", { existingHost: true }, "undo", "keepMachine", "undo"],
  ["a host that an earlier run kept", { existingHost: true, resumed: true }, "undo", "keepMachine", "undo"],
  [
    "a host that was a minion before",
    { existingHost: true, status: "verified", deploying: false },
    "keepAll",
    "keepAll",
    "keepAll",
  ],
])("--on-error for %s", (_, facts, ...responses) => {
  const failure = { ...FRESH, ...facts };
  expect(["rollback", "keep", "destroy"].map((onError) => respondTo(failure, onError))).toEqual(responses);
});

const machine = (id, labels = {}, phase = "running") => ({ id, name: "web1", phase, labels });
const ours = (status, listed = machine("1", { token: "t" })) => ({
  record: { status, token: "t", machineId: "1" },
  machine: listed,
});
const host = (status, address) => ({ record: { status, login: { host: address } }, machine: machine("web1") });
const HOST = { existingHosts: true };

test.each([
  ["nothing has it", [], {}, "create"],
  ["our machine", [ours("finished")], {}, "keep"],
  ["ours, with follow-ups left", [ours("verified")], {}, "keep"],
  ["ours, begun", [ours("unfinished")], {}, "resume"],
  ["ours, half undone", [ours("destroying")], {}, "create"],
  ["ours, gone", [ours("finished", machine("1", {}, "gone"))], {}, "create"],
  ["ours, beside a stranger", [{ machine: machine("2") }, ours("finished")], {}, "keep"],
  ["a request whose reply was lost", [{ record: { status: "unfinished", token: "t" } }], {}, "resume"],
  [
    "a record that is not identified",
    [{ ...ours("finished"), refusal: { code: "wrong-account" } }],
    {},
    "wrong-account",
  ],
  ["ours by its tags", [{ machine: machine("1", { token: "t" }) }], {}, "keep"],
  ["a stranger", [{ machine: machine("2") }], {}, "name-taken"],
  ["a stranger, in a map", [{ machine: machine("2") }], { map: "m" }, "keep"],
  ["two strangers, in a map", [{ machine: machine("2") }, { machine: machine("3") }], { map: "m" }, "name-taken"],
  ["the machine that is to be adopted", [{ machine: machine("2") }], { adopts: "2" }, "create"],
  ["ours, to be replaced", [ours("finished")], { replace: true }, "replace"],
  ["a recorded host", [host("finished", "here")], HOST, "keep"],
  ["a host that was begun", [host("unfinished", "here")], HOST, "resume"],
  ["a host recorded at another address", [host("finished", "there")], HOST, "create"],
])("a name that %s has", (_, namesakes, { map, adopts, replace, existingHosts }, expected) => {
  const cloud = { label: "toy:toy", existingHosts, driver: { adopts: () => adopts } };
  const target = { name: "web1", cloud, spec: { name: "web1", settings: { ssh_host: "here" } } };
  const { change, error } = decide(target, namesakes, { origin: { map }, replace });
  expect(error?.code ?? change).toBe(expected);
});
