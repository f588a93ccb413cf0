import { spawn } from "node:child_process";

/** Runs a program to its end. The promise has the process as `child`, for sending it signals. */
export function capture(program, args, { input, ...options } = {}) {
  const child = spawn(program, args, options);
  const output = { stdout: "", stderr: "" };
  for (const name of ["stdout", "stderr"]) {
    child[name].setEncoding("utf8").on("data", (text) => {
      output[name] += text;
    });
  }
  const result = new Promise((resolve, reject) => {
    child.on("error", reject).on("close", (code, signal) => resolve({ code, signal, ...output }));
    // A program is free to end without reading its input.
    child.stdin.on("error", (error) => error.code === "EPIPE" || reject(error)).end(input);
  });
  return Object.assign(result, { child });
}

/** The program's stdout. Any exit code but 0 is thrown. */
export async function succeed(program, args, options) {
  const { code, signal, stdout, stderr } = await capture(program, args, options);
  if (code !== 0) throw new Error(`${program} ${args.at(-1)}\nended with ${signal ?? code}:\n${stdout}${stderr}`);
  return stdout;
}
