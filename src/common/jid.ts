let lastMicros = 0;

/** A job id as Salt makes them. Each is later than the last one of this process. */
export function newJid(): string {
  const micros = Date.now() * 1000 + Number((process.hrtime.bigint() / 1000n) % 1000n);
  lastMicros = Math.max(micros, lastMicros + 1);
  const digits = new Date(Math.floor(lastMicros / 1000)).toISOString().replace(/\D/g, "");
  return digits + String(lastMicros % 1000).padStart(3, "0");
}

/** The ISO 8601 time that a jid stands for, or `undefined` for an id of another form. */
export function timeOfJid(jid: string): string | undefined {
  const parts = /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{3})\d{3}(?:_\d+)?$/.exec(jid);
  if (!parts) return undefined;
  const [, year, month, day, hour, minute, second, milli] = parts;
  return `${year}-${month}-${day}T${hour}:${minute}:${second}.${milli}Z`;
}
