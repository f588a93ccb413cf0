import type { Position } from "../common/problem.js";
import { LIMITS, pastLimit } from "./limits.js";
import { type Node, remember } from "./tree.js";

/** Two files of a fair size can multiply: many machines, each with a copy of a large profile. */
export class MergeBudget {
  readonly #sizes = new Map<Node, number>();
  #spent = 0;

  spend(at: Position | undefined, ...layers: Node[]): void {
    for (const layer of layers) this.#spent += this.#sizeOf(layer);
    if (this.#spent <= LIMITS.mergedValues) return;
    const fix = "Split the map, or make the settings that are shared smaller.";
    throw pastLimit(at, LIMITS.mergedValues, "values in all the merged settings", fix);
  }

  #sizeOf(node: Node): number {
    if (node.kind === "scalar") return 1 + (node.text.length >> 8);
    return remember(this.#sizes, node, () => {
      const inside = node.kind === "list" ? node.items : Array.from(node.entries.values(), ({ value }) => value);
      return inside.reduce((sum, item) => sum + this.#sizeOf(item), 1);
    });
  }
}
