import type { MachineSpec } from "./config.js";
import { describeLoop } from "./inheritance.js";
import { type Problems, suggestion } from "./problems.js";

/** Fills in each machine's `requires`. `names` gives the name for each name and entry key of the map. */
export function linkRequires(machines: MachineSpec[], names: Map<string, string>, problems: Problems): void {
  for (const machine of machines) {
    const required = new Set<string>();
    for (const [index, target] of machine.settings.requires.entries()) {
      const name = names.get(target);
      if (name !== undefined) required.add(name);
      else {
        problems.add({
          code: "unknown-requirement",
          at: machine.positionOf("requires", index),
          message: `"${machine.name}" requires "${target}", which is not in the map.`,
          fix: suggestion(target, names.keys(), "add that machine"),
        });
      }
    }
    machine.requires = [...required];
  }
  reportLoops(machines, problems);
}

/** Depth first, with a stack of its own, since a chain may be as long as the map. */
function reportLoops(machines: MachineSpec[], problems: Problems): void {
  const unvisited = new Map(machines.map((machine) => [machine.name, machine]));
  const path: { machine: MachineSpec; next: number }[] = [];
  const placeInPath = new Map<string, number>();
  const enter = (machine: MachineSpec): void => {
    unvisited.delete(machine.name);
    placeInPath.set(machine.name, path.push({ machine, next: 0 }) - 1);
  };
  for (const start of unvisited.values()) {
    enter(start);
    for (let step = path.at(-1); step; step = path.at(-1)) {
      const name = step.machine.requires[step.next++];
      if (name === undefined) {
        placeInPath.delete(step.machine.name);
        path.pop();
        continue;
      }
      const [required, place] = [unvisited.get(name), placeInPath.get(name)];
      if (required) enter(required);
      if (place === undefined) continue;
      problems.add({
        code: "requires-loop",
        at: step.machine.positionOf("requires"),
        message: `requires goes round in a loop: ${describeLoop(path.slice(place).map(({ machine }) => machine.name))}.`,
        fix: "Remove one of these requirements.",
      });
    }
  }
}
