import type { CreateRequest, Resource } from "../driver.js";
import { CloudError } from "./errors.js";
import { type Intent, makeOnce } from "./intent.js";
import { entries, entryFor, forget, intentFor, lagLeft, note } from "./journal.js";
import { addLoginKey } from "./login-key.js";
import type { Machines } from "./machines.js";

/** What a launch whose reply was lost has made, as far as the cloud shows it now. Never a copy. */
export async function madeByLaunch<Own, Raw>(
  machines: Machines<Own, Raw>,
  token: string,
  { id, location }: { id?: string; location?: string },
  signal: AbortSignal,
): Promise<Raw[]> {
  const labelled = await machines.withToken(token, location, signal);
  if (labelled.length > 0 || !id) return labelled;
  const chosen = await machines.cloud.get(id, location, signal);
  return chosen !== undefined && machines.isSame(chosen, { labels: { token } }) ? [chosen] : [];
}

/** Gives the id of the token's one machine, and asks for it only if no earlier attempt has made it. */
export async function launchOnce<Own, Raw>(machines: Machines<Own, Raw>, request: CreateRequest<Own>): Promise<string> {
  const { cloud, patience } = machines;
  const { spec, labels, resumed, loginKey, journal, signal } = request;
  const location = machines.locationOf(spec.settings);
  const place: Record<string, string> = location ? { location } : {};
  const pending: Resource = { kind: `${cloud.noun}-request`, id: labels.token, data: place };
  const [known] = entries(journal, cloud.noun);
  const earlier = entryFor(journal, pending);

  const begunIn = (known ?? earlier)?.data?.location;
  if (begunIn && location && begunIn !== location) {
    const message = `${spec.name} was begun in ${begunIn}, and its location is now ${location}.`;
    throw new CloudError("location-changed", message, { fix: "Put the location back, or destroy it first." });
  }
  if (known) {
    if (cloud.launchIsIdempotent) return known.id;
    const raw = await machines.find({ id: known.id, location }, signal, lagLeft(known, patience.consistencyMs));
    if (raw !== undefined && machines.isSame(raw, { labels })) return known.id;
    await forget(journal, known);
  }

  async function find(): Promise<string | undefined> {
    const found = await madeByLaunch(machines, labels.token, { ...entryFor(journal, pending)?.data, location }, signal);
    const usable = found
      .map((raw) => cloud.read(raw))
      .filter(({ phase }) => cloud.launchIsIdempotent || phase !== "gone");
    return usable[0]?.id;
  }

  let attempts = earlier ? 1 : 0;
  let loginKeyId: string | undefined;
  async function make(): Promise<string> {
    if (loginKey && cloud.loginKeys) loginKeyId ??= await addLoginKey(cloud.loginKeys, request, loginKey, location);
    attempts++;
    const noted = intentFor(journal, pending);
    const withLatestFacts: Intent = {
      async sending() {
        const stored = entryFor(journal, pending);
        await noted.sending();
        const changed = Object.entries(pending.data ?? {}).some(([key, value]) => stored?.data?.[key] !== value);
        if (stored && changed) await journal.add({ ...stored, data: { ...stored.data, ...pending.data } });
      },
      refused: noted.refused,
    };
    return cloud.launch({
      ...request,
      loginKeyId,
      intent: withLatestFacts,
      earlier: entryFor(journal, pending)?.data,
      remember(facts) {
        pending.data = { ...facts, ...place };
      },
    });
  }

  const mayExist = resumed || earlier !== undefined;
  const id = cloud.launchIsIdempotent
    ? ((mayExist ? await find() : undefined) ?? (await make()))
    : await makeOnce(
        { make, find, signal, doubtMs: earlier ? patience.consistencyMs : mayExist ? 0 : undefined },
        patience,
      );
  await note(journal, { kind: cloud.noun, id, data: { ...place, token: labels.token } });
  // A request that was given up for lost may yet make a machine, so its entry stays until that has been looked for.
  if (attempts <= 1 || cloud.launchIsIdempotent) await forget(journal, pending);
  return id;
}
