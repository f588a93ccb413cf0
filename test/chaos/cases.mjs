// Scenarios that once broke a rule, cut down to what it took. A seed would drift whenever scenario.mjs changes.
const at = (type, step, machine = "m1") => ({ machine, type: `step-${type}`, step });
const machine = (traits) => ({ name: "m1", requires: [], givenKey: true, ...traits });
const scenario = (traits, faults, more) => ({
  cloud: "digitalocean",
  machines: [machine(traits)],
  rounds: [{ faults }],
  ...more,
});

export const CASES = {
  "disk-full-at-the-last-save": scenario({}, [{ kind: "disk-full", at: at("finished", "verify") }]),
};
