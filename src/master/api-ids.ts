/** Salt makes the pair in files named after the id less its dashes, beside the master's own, and then deletes them. */
const MASTER_KEY_NAMES = ["master", "cluster"];

/** The name, less its ending, of the files in which `key.gen_accept` makes the pair for `id`. */
export function apiKeyFileName(id: string): string {
  return id.replaceAll("-", "").toLowerCase();
}

/** Why salt-api cannot make a key for `id`, or `undefined` if it can. */
export function apiIdFault(id: string): string | undefined {
  if (!/^[A-Za-z0-9-]([A-Za-z0-9.-]*[A-Za-z0-9-])?$/.test(id))
    return "salt-api keeps only the letters, digits, dashes and inner dots of an id";
  if (MASTER_KEY_NAMES.includes(apiKeyFileName(id)))
    return "salt-api would hand out and then delete the master's own key, which has that name";
  return undefined;
}
