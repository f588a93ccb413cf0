import { isMapping, type Mapping } from "../../common/data.js";
import { mask } from "../../common/secrets.js";
import type { SaltReturn } from "../../master/master.js";

/** These give a list of messages, in place of results, when the states cannot be compiled. */
const APPLIES_STATES = /^state\.(apply|highstate|sls|sls_id|single|top|high|template|template_str|test)$/;

export function asText(value: unknown): string {
  return typeof value === "string" ? value : JSON.stringify(value ?? null);
}

/** Keys too, since the key of a state's result holds the state's name, which may be a whole command. */
export function maskAnswer(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(maskAnswer);
  if (!isMapping(value)) return typeof value === "string" ? mask(value) : value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [mask(key), maskAnswer(item)]));
}

/** The results in an answer of `state.apply`, in the order they ran. Empty for any other answer. */
function statesIn(value: unknown): Mapping[] {
  const states = Object.entries(isMapping(value) ? value : {}).flatMap(([key, state]): Mapping[] => {
    const [module, id, , fun] = key.split("_|-");
    return fun !== undefined && isMapping(state) ? [{ ...state, title: `${state.__id__ ?? id} (${module})` }] : [];
  });
  return states.sort((a, b) => Number(a.__run_num__) - Number(b.__run_num__));
}

function describeState({ title, comment, changes }: Mapping): string {
  // A failed command's comment says only that it was run.
  const { retcode, stderr, stdout } = isMapping(changes) ? changes : ({} as Mapping);
  const command = retcode ? `, exit code ${retcode}. ${stderr || stdout || ""}` : "";
  return `${title}: ${[comment].flat().join(" ")}${command}`.trim();
}

/** Salt's own words for what went wrong, the first cause first. `undefined` if nothing did. */
export function faultIn(fun: string, { value, retcode }: SaltReturn): string | undefined {
  const failed = statesIn(value).filter(({ result }) => result === false);
  if (failed.length > 0) return failed.map(describeState).join("\n");
  if (APPLIES_STATES.test(fun) && !isMapping(value)) return [value].flat().map(asText).join("\n");
  if (retcode === 0) return undefined;
  const said = isMapping(value) ? value.comment || value.stderr || value : value;
  return asText(said).trim() || `Salt's return code was ${retcode}.`;
}

/** A line for each state, or the answer as text. */
export function describeAnswer(value: unknown): string {
  const states = statesIn(value);
  return states.length > 0 ? states.map(describeState).join("\n") : asText(value);
}
