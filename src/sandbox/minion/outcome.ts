/** How a call ended. */
export interface Outcome {
  value: unknown;
  retcode: number;
  /** The function did not return: `value` is the message. */
  fault?: "missing" | "error";
}

export function notAvailable(fun: string, reason?: string): Outcome {
  return { value: `'${fun}' is not available.${reason ? ` ${reason}` : ""}`, retcode: 1, fault: "missing" };
}
