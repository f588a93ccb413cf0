/** A machine's log, its SSH connection, a request to its cloud, a record being written, and the pipes of a program. */
const FILES_PER_MACHINE = 8;
/** Node's own, the reports, and the connections to masters, bastions and etcd. */
const FILES_PER_RUN = 64;

/** How many machines this process can work on at once within its limit on open files (`ulimit -n`). */
export function machinesWithinFileLimit(): number {
  // Or else the report would look up the name of every peer that a socket is open to.
  const report = Object.assign(process.report, { excludeNetwork: true }).getReport() as {
    userLimits?: { open_files?: { soft: number | "unlimited" } };
  };
  const limit = report.userLimits?.open_files?.soft;
  if (typeof limit !== "number") return Number.POSITIVE_INFINITY;
  return Math.max(Math.floor((limit - FILES_PER_RUN) / FILES_PER_MACHINE), 1);
}
