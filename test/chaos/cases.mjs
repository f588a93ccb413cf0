// Scenarios that once broke a rule, or that seeds seldom hit. A seed would drift whenever scenario.mjs changes.
const at = (type, step, machine = "m1") => ({ machine, type: `step-${type}`, step });
const machine = (traits) => ({ name: "m1", requires: [], givenKey: true, ...traits });
const scenario = (traits, faults, more) => ({
  cloud: "digitalocean",
  machines: [machine(traits)],
  rounds: [{ faults }],
  ...more,
});
const keyStays = [
  { kind: "script-fails", machine: "m1" },
  { kind: "keys-locked", at: at("failed") },
];

export const CASES = {
  "two-runs-meet": scenario({}, [{ kind: "second-run", via: "library", meet: true, at: at("started", "record") }]),
  "disk-full-at-the-last-save": scenario({}, [{ kind: "disk-full", at: at("finished", "verify") }]),
  "destroy-fails-after-the-machine-went": scenario({ extras: true }, [], {
    goal: "destroy",
    earlier: ["m1"],
    rounds: [{ faults: [{ kind: "cloud-lost", on: "removal", skip: 0, times: 1000, after: true }] }],
  }),
  "clearing-up-fails-after-the-machine-went": scenario({}, [], {
    rounds: [
      {
        faults: [
          ...keyStays,
          { kind: "cloud-failed", on: "removal", skip: 0, times: 1000, status: 403, at: at("failed") },
        ],
      },
      { faults: [{ kind: "disk-full", at: at("finished", "clear") }] },
    ],
  }),
  "destroy-after-a-replaced-key-was-not-put-back": scenario({ obstacle: "key" }, [], {
    goal: "destroy",
    replaceKey: true,
    rounds: [{ goal: "create", faults: keyStays }],
  }),
};
