// Scenarios that once broke a rule, cut down to what it took. A seed would drift whenever scenario.mjs changes.
export const CASES = {};
