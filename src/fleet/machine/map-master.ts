import type { Mapping } from "../../common/data.js";
import { SalternError } from "../../common/errors.js";
import type { MachineSpec } from "../../config/config.js";
import { isSyndic } from "../../deploy/intent.js";
import type { Master } from "../../master/master.js";
import { masterOnHost } from "../../master/on-host.js";
import { oursIn } from "../find/find.js";
import { recall } from "../find/recall.js";
import { matcherOf, openClouds, survey } from "../find/survey.js";
import type { MapMaster } from "../masters.js";
import type { Workspace } from "../workspace.js";
import { Login } from "./login.js";
import { isOwnMaster, keyOf, keyText, liveMachine, type Target, targetOf, withSettings } from "./target.js";

function masterOn({ report }: Workspace, { name, spec }: Target, login: Login): MapMaster {
  const { minion_config_dir: configDir, master } = spec.settings;
  return {
    master: masterOnHost((signal) => login.host(signal), { label: `the master on ${name}`, configDir, report }),
    minion: () => ({
      master: login.access().saltAddress,
      master_port: master.ret_port,
      publish_port: master.publish_port,
    }),
  };
}

/** A master that this run has not worked on. Throws `master-gone` if that machine no longer exists. */
async function findMaster(
  workspace: Workspace,
  { spec, ...key }: NonNullable<Target["mapMaster"]>,
): Promise<MapMaster> {
  const wanted = spec && (await targetOf(workspace, spec));
  const clouds = wanted ? [wanted.cloud] : (await openClouds(workspace, `${key.provider}:${key.driver}`)).clouds;
  const surveyed = await survey(workspace, clouds, wanted ? [wanted] : []);
  for (const error of surveyed.unasked.values()) throw error;
  const namesakes = wanted
    ? matcherOf(workspace, surveyed)(wanted)
    : oursIn(workspace, surveyed).filter(({ name }) => name === key.name);
  for (const { refusal } of namesakes) if (refusal) throw refusal;
  const live = namesakes.filter(liveMachine);
  const found = live.find(({ record }) => record) ?? live[0] ?? (wanted?.cloud.existingHosts ? wanted : undefined);
  if (!found) throw new SalternError("master-gone", `Its master, ${key.name}, no longer exists.`);
  const target = await recall(workspace, { ...wanted, ...found });
  return masterOn(workspace, target, new Login(workspace, target));
}

/** Points the minion at a map's master, in all that its provider, profile and entry leave open. */
function pointedAt(spec: MachineSpec, minion: Mapping): MachineSpec {
  const isOpen = (...path: string[]): boolean => [undefined, "main", "master"].includes(spec.layerOf(...path));
  const syndic =
    isSyndic(spec) && isOpen("master", "syndic_master_port") && spec.settings.master.ret_port !== minion.master_port;
  return withSettings(spec, {
    minion: Object.fromEntries(Object.entries(minion).filter(([key]) => isOpen("minion", key))),
    master: syndic ? { syndic_master_port: minion.master_port } : {},
  });
}

/** The master that the machine itself runs. From now on its minions reach it through `login`. */
async function shareOwnMaster(workspace: Workspace, target: Target, login: Login): Promise<Master> {
  const { ofMaps } = workspace.masters;
  const [key, own] = [keyText(keyOf(target)), masterOn(workspace, target, login)];
  // One that was never found has nothing to close.
  await ofMaps.get(key)?.then(
    (old) => old.master.close(),
    () => {},
  );
  ofMaps.set(key, Promise.resolve(own));
  return own.master;
}

/** The machine's masters, and its settings pointed at them. Connects to nothing but, at most, their provider. */
export async function mastersFor(
  workspace: Workspace,
  target: Target,
  login: Login,
): Promise<{ spec: MachineSpec; masters: Master[]; ownMaster?: Master }> {
  const { spec, mapMaster } = target;
  const { make_master, deploy, master } = spec.settings;
  const ownMaster = make_master && deploy ? await shareOwnMaster(workspace, target, login) : undefined;
  if (ownMaster && isOwnMaster(target)) {
    const local = { master: "127.0.0.1", master_port: master.ret_port, publish_port: master.publish_port };
    return { spec: pointedAt(spec, local), masters: [ownMaster], ownMaster };
  }
  if (!mapMaster) return { spec, masters: workspace.masters.of(spec), ownMaster };
  const { ofMaps } = workspace.masters;
  const finding = ofMaps.get(keyText(mapMaster)) ?? findMaster(workspace, mapMaster);
  ofMaps.set(keyText(mapMaster), finding);
  const found = await finding;
  return { spec: pointedAt(spec, found.minion()), masters: [found.master], ownMaster };
}
