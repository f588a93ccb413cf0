import { CloudError, entries, forget, type Removal } from "../kit/index.js";
import { type Domain, isOff, type OwnVolume, sourceOf } from "./domains.js";
import type { Hypervisor } from "./driver.js";
import { writableDisks } from "./plan.js";
import { describeVolumes, listPools } from "./storage.js";
import { first, textAt } from "./xml.js";

/** As a disk, or further down a disk's chain of overlays. */
function uses({ xml, build }: Domain, { path, pool, name }: OwnVolume): boolean {
  const isVolume = (source: (typeof sources)[number]): boolean =>
    [textAt(source, "@file"), textAt(source, "@dev")].includes(path) ||
    (textAt(source, "@pool") === pool && textAt(source, "@volume") === name);
  const sources = [...xml.getElementsByTagName("source")];
  return sources.some(isVolume) || (build?.ready === false && build.volumes.some(({ from }) => from === path));
}

/** Deletes those of saltern's own volumes that exist, unless something else needs them or `whyKeep` gives a reason. */
async function deleteVolumes(
  { virsh, domains }: Hypervisor,
  volumes: OwnVolume[],
  removal: Removal<Domain>,
  whyKeep: (volume: OwnVolume) => string | undefined,
): Promise<void> {
  const { journal, signal } = removal.request;
  const left = new Set(volumes);
  if (left.size === 0) return;
  await virsh.retrying(signal, async () => {
    const [pools, everyDomain] = await Promise.all([listPools(virsh, signal), domains.list(signal)]);
    const existing = pools.flatMap((pool) => pool.volumes);
    const images = await describeVolumes(virsh, existing, signal, true);
    for (const volume of left) {
      const { path, name } = volume;
      const pool = pools.find((one) => one.name === volume.pool);
      if (pool?.active === false) {
        const message = `${path} cannot be deleted while its storage pool is not active.`;
        throw new CloudError("not-destroyed", message, { fix: `Run: virsh pool-start ${pool.name}` });
      }
      const user = everyDomain.find((domain) => domain.id !== removal.id && uses(domain, volume));
      const overlay = existing.find((_, index) => images[index]?.backing === path);
      const needed = (user && `the domain ${user.name} uses it`) ?? (overlay && `${overlay.path} is an overlay of it`);
      const why = needed ?? whyKeep(volume);
      if (!pool) removal.keep(`volume ${path}`, `its storage pool, ${volume.pool}, no longer exists`);
      else if (pool.volumes.some((one) => one.path === path)) {
        if (why) removal.keep(`volume ${path}`, why);
        else await virsh.run(["vol-delete", `--pool=${pool.name}`, `--vol=${name}`], { signal });
      }
      left.delete(volume);
      await forget(journal, { kind: "volume", id: path });
    }
  });
}

/** The definition goes last: it lists the volumes, so a run with no record can finish what this one began. */
export async function removeDomain(hypervisor: Hypervisor, domain: Domain, removal: Removal<Domain>): Promise<void> {
  const { domains } = hypervisor;
  const { keepData, signal } = removal.request;
  const own = domain.build?.volumes ?? [];
  await domains.change(domain.id, signal, (now) => (isOff(now) ? undefined : ["destroy"]));
  await deleteVolumes(hypervisor, own, removal, (volume) => {
    if (volume.role === "seed" || !domain.build?.ready) return undefined;
    if (!uses(domain, volume)) return "it had been taken out of the domain";
    return keepData && volume.role === "data" ? "it may hold data" : undefined;
  });
  for (const path of writableDisks(domain.xml).map(sourceOf)) {
    if (!own.some((volume) => volume.path === path)) removal.keep(`volume ${path}`, "saltern did not make it");
  }
  // Firmware that libvirt chooses has an NVRAM file that the definition does not show. salt-cloud's copies share theirs.
  const hasNvram = first(domain.xml, "os/nvram") || textAt(domain.xml, "os@firmware") === "efi";
  const nvram = hasNvram ? [domain.build ? "--nvram" : "--keep-nvram"] : [];
  await domains.change(domain.id, signal, () => ["undefine", "--managed-save", "--snapshots-metadata", ...nvram]);
}

/** The volumes of a domain that someone else has undefined, perhaps in order to keep them. */
export async function removeOrphans(hypervisor: Hypervisor, removal: Removal<Domain>): Promise<void> {
  if (removal.request.keepMachine) return;
  for (const { id: path, data } of entries(removal.request.journal, "volume")) {
    const volume = { ...data, path } as OwnVolume;
    const whyKeep = volume.role === "seed" || removal.deletesData ? undefined : "it may hold data";
    await removal.attempt(`volume ${path}`, [], () => deleteVolumes(hypervisor, [volume], removal, () => whyKeep));
  }
}
