import { CloudError, codeOf, entries, forget, type Journal, note, type Removal, waitFor } from "../kit/index.js";
import type { Api } from "./api.js";
import type { ServerFields } from "./request.js";
import { attachedTo, getServer, imageIdOf, pathOf, type Server } from "./servers.js";

interface Volume {
  status: string;
  attachments: { server_id: string; device: string }[];
}

const EXPECTED = "volume-request";

const getVolume = (api: Api, id: string, signal: AbortSignal) =>
  api.find<Volume>("block_storage", `/volumes/${id}`, "volume", signal);

/** Nova makes volumes without a name or a mark. They are told from the user's own by what the request held. */
export async function expectVolumes(journal: Journal, token: string, fields: ServerFields): Promise<void> {
  const mappings = [...(fields.block_device_mapping ?? []), ...(fields.block_device_mapping_v2 ?? [])];
  const existing = mappings.flatMap((one) => (one.source_type === "volume" ? one.uuid : one.volume_id) ?? []);
  const made = mappings.filter(
    (one) => one.snapshot_id || (one.destination_type === "volume" && one.source_type !== "volume"),
  );
  if (made.length === 0) return;
  await note(journal, { kind: EXPECTED, id: token, data: { existing: existing.join(), count: `${made.length}` } });
}

/** Once the server is built: notes the volumes that Nova made for it. If there are more than expected, none is noted. */
export async function noteVolumes(journal: Journal, server: Server): Promise<void> {
  // A volume that Cinder failed to fill was never attached. Only the server's fault names it.
  const failed = server.fault?.message.match(/(?<=Volume )[0-9a-f-]{36}/g) ?? [];
  const named = [...new Set([...attachedTo(server).map(({ id }) => id), ...failed])];
  for (const expected of entries(journal, EXPECTED)) {
    const made = named.filter((id) => !expected.data?.existing?.includes(id));
    if (made.length <= Number(expected.data?.count)) for (const id of made) await note(journal, { kind: "volume", id });
    await forget(journal, expected);
  }
}

/** Deleted while it is being built, a server may leave a volume that nothing leads to. */
async function afterBuild(api: Api, server: Server, removal: Removal<Server>): Promise<Server> {
  if (server.status !== "BUILD") return server;
  const { signal } = removal.request;
  async function built(): Promise<Server | false> {
    const now = await getServer(api, server.id, signal);
    return now ? now.status !== "BUILD" && now : server;
  }
  return waitFor("its build to end", built, api.waiting(signal)).catch((error) => {
    if (codeOf(error) !== "timeout") throw error;
    removal.leftBehind.push(
      `volume of server ${server.id}: its build did not end, so Cinder may hold one with no name`,
    );
    return server;
  });
}

/** Before the server is deleted: learns which volumes are saltern's, and takes those that must stay out of Nova's reach. */
export async function secureVolumes(api: Api, listed: Server, removal: Removal<Server>): Promise<void> {
  const { journal, keepData, rollback } = removal.request;
  const server = entries(journal, EXPECTED).length > 0 ? await afterBuild(api, listed, removal) : listed;
  await noteVolumes(journal, server);
  const made = entries(journal, "volume").map(({ id }) => id);
  for (const { id, delete_on_termination } of attachedTo(server)) {
    const isMade = made.includes(id);
    if (!delete_on_termination) {
      if (!isMade) removal.keep(`volume ${id}`, "it is not set to be deleted with its server");
    } else if (keepData || (rollback && !isMade)) await detach(api, server, id, removal);
  }
}

async function detach(api: Api, server: Server, id: string, removal: Removal<Server>): Promise<void> {
  const { journal, rollback, signal } = removal.request;
  const attachment = async () =>
    (await getVolume(api, id, signal))?.attachments.find((one) => one.server_id === server.id);
  const { device } = (await attachment()) ?? {};
  // Nova detaches no boot volume.
  if (!device || (!imageIdOf(server) && /^\/dev\/x?[a-z]da$/.test(device))) return;
  await api.remove("compute", pathOf(server.id, `/os-volume_attachments/${id}`), { signal });
  await waitFor(`volume ${id} to be detached`, async () => !(await attachment()), api.waiting(signal));
  await forget(journal, { kind: "volume", id });
  removal.keep(`volume ${id}`, rollback ? "it was there before the server" : "it may hold data");
}

/** After the server is gone: the volumes that Nova made for it go only if the create is being undone. */
export async function clearVolumes(api: Api, removal: Removal<Server>): Promise<void> {
  const { journal, keepMachine, signal } = removal.request;
  if (keepMachine) return;
  await forget(journal, ...entries(journal, EXPECTED));
  for (const entry of entries(journal, "volume")) {
    const what = `volume ${entry.id}`;
    async function isSettled(): Promise<boolean> {
      const volume = await getVolume(api, entry.id, signal);
      if (!volume) return true;
      if (volume.status === "error_deleting") throw new CloudError("volume-failed", "Cinder failed to delete it.");
      if (volume.status === "deleting") return false;
      const inUse = volume.attachments.some(({ server_id }) => server_id !== removal.id);
      if (inUse || !removal.deletesData) {
        removal.keep(what, inUse ? "it now serves another server" : "it may hold data");
        return true;
      }
      const isFree = volume.status === "available" || volume.status === "error";
      if (isFree) await api.remove("block_storage", `/volumes/${entry.id}`, { signal });
      return false;
    }
    await removal.attempt(what, [entry], () => waitFor(`${what} to go`, isSettled, api.waiting(signal)));
  }
}
