import { sh } from "../ssh/quote.js";

// A script can outlive the run that started it. Its shell leaves a note among the uploads, by which a later command
// finds it again. The note has the start time as well as the pid, which a new process may have by then.

/** Shell text that leaves the note. */
export function noteScript(dir: string): string {
  return sh`if [ -r /proc/self/stat ]; then read -r stat </proc/self/stat; echo "$stat" >${dir}/.process; fi`;
}

function scriptRuns(dir: string): string {
  return sh`script_runs() {
  [ -f ${dir}/.process ] || return 1
  set -- $(cat ${dir}/.process)
  group=$5 began=\${22}
  set -- $(cat "/proc/$1/stat" 2>/dev/null)
  [ $# -gt 22 ] && [ "$3" != Z ] && [ "\${22}" = "$began" ]
}`;
}

/** Shell text that exits 0 while the script runs. */
export function isScriptRunning(dir: string): string {
  return `${scriptRuns(dir)}\nscript_runs`;
}

/** Shell text that ends the script and its process group, if it still runs. */
export function endScript(dir: string): string {
  return `${scriptRuns(dir)}\nif script_runs; then kill -s TERM -- "-$group"; sleep 1; kill -s KILL -- "-$group" 2>/dev/null; fi`;
}
