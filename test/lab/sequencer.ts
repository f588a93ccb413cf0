import { BaseSequencer } from "vitest/node";

const SLOWEST = /package|runners|chaos|fleet\/|failures|pipelines|swarm/;

/** Starts the slowest files first, so that none of them is left to run alone at the end. */
export class SlowestFirst extends BaseSequencer {
  async sort(files) {
    const isSlow = (file) => Number(SLOWEST.test(file.moduleId));
    return (await super.sort(files)).sort((a, b) => isSlow(b) - isSlow(a));
  }
}
