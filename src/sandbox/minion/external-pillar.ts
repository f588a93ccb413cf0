import { isMapping, type Mapping, mergeDeep } from "../../common/data.js";
import { cannot } from "../exit.js";
import { parseYaml } from "../yaml.js";
import type { Minion } from "./minion.js";
import { runShell } from "./shell.js";

/** Lays the minion's own `ext_pillar` over its pillar. Of Salt's sources, only `cmd_yaml`. */
export function withExternalPillar(minion: Minion): Minion {
  const pillar = async (): Promise<Mapping> => {
    let merged = await minion.pillar();
    for (const [source, command] of [minion.options.ext_pillar].flat().filter(isMapping).flatMap(Object.entries)) {
      if (source !== "cmd_yaml") return { ...merged, _errors: [cannot(`read the external pillar ${source}`)] };
      const data = parseYaml((await runShell(String(command).replaceAll("%s", minion.id), {})).stdout);
      if (isMapping(data)) merged = mergeDeep(merged, data);
    }
    return merged;
  };
  return { ...minion, pillar };
}
