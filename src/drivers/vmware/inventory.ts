import type { Findings, SettingPath } from "../kit/index.js";
import { idOf, type Ref } from "./soap.js";
import type { VCenter } from "./vcenter.js";

/** A folder, datacenter, cluster, host, pool, datastore, network or VM. */
export interface Entity {
  ref: Ref;
  name: string;
  parent: Entity | undefined;
}

/** vCenter escapes these three signs in names. */
export const unescapeName = (name: string): string => name.replace(/%(2f|5c|25)/gi, decodeURIComponent);

export const lineOf = (entity: Entity | undefined): Entity[] => (entity ? [...lineOf(entity.parent), entity] : []);
const isInside = (entity: Entity, outer: Entity | undefined): boolean => !outer || lineOf(entity).includes(outer);

/** Its name, and then each longer end of its path, such as `web`, `prod/web` and `east/vm/prod/web`. */
function namesOf(entity: Entity): string[] {
  const line = lineOf(entity).map(({ name }) => name);
  return line.map((_, at) => line.slice(-at - 1).join("/"));
}

/** The names and places of all that the user may see, as they were when first asked for. */
export class Inventory {
  private constructor(readonly entities: Entity[]) {}

  static of(vcenter: VCenter, signal: AbortSignal): Promise<Inventory> {
    return vcenter.answers.answer(["inventory"], signal, async () => {
      const all = await vcenter.every<{ name: string; parent: Ref }>("ManagedEntity", ["name", "parent"], signal);
      const entities = new Map(
        all.map(({ ref, name = "" }) => [idOf(ref), { ref, name: unescapeName(name) } as Entity]),
      );
      for (const { ref, parent } of all)
        (entities.get(idOf(ref)) as Entity).parent = parent && entities.get(idOf(parent));
      return new Inventory([...entities.values()]);
    });
  }

  ofType(types: string[], within?: Entity): Entity[] {
    return this.entities.filter((entity) => types.includes(entity.ref.type) && isInside(entity, within));
  }
}

/** The one of `entities` that a setting names. A fault is added for none, and for several. */
export function named(
  found: Findings,
  setting: SettingPath,
  noun: string,
  wanted: string,
  entities: Entity[],
): Entity | undefined {
  return found.named(setting, noun, wanted.replace(/^\/+|\/+$/g, ""), entities, namesOf);
}
