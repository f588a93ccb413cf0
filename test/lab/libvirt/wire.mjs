// As much of libvirt's RPC protocol as a proxy needs. Its values are XDR: big-endian, padded to four bytes.
const PROGRAM = 0x20008086;
export const [CALL, REPLY, STREAM] = [0, 1, 3];
const HEADER_BYTES = 28;

/** The calls that change something, and those that tests look for, under the name of their virsh command. */
const CALLS = {
  9: "start",
  11: "define",
  12: "destroy",
  14: "dumpxml",
  27: "reboot",
  33: "shutdown",
  93: "vol-create",
  94: "vol-delete",
  125: "vol-create-from",
  196: "start",
  208: "vol-upload",
  231: "undefine",
  260: "vol-resize",
  264: "metadata",
  273: "list",
  282: "vol-list",
  350: "define",
  353: "domifaddr",
};

export function int(value) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function text(value) {
  const bytes = Buffer.from(value);
  return Buffer.concat([int(bytes.length), bytes, Buffer.alloc(-bytes.length & 3)]);
}

/** The first `count` strings of a payload, and what follows them. */
export function texts(payload, count) {
  if (count === 0) return [payload];
  const length = payload.readUInt32BE(0);
  return [payload.toString("utf8", 4, 4 + length), ...texts(payload.subarray(4 + length + (-length & 3)), count - 1)];
}

export function onMessages(socket, handle) {
  let held = Buffer.alloc(0);
  socket.on("data", (chunk) => {
    held = Buffer.concat([held, chunk]);
    while (held.length >= 4 && held.length >= held.readUInt32BE(0)) {
      const bytes = held.subarray(0, held.readUInt32BE(0));
      held = held.subarray(bytes.length);
      const [program, , procedure, type, serial, status] = [4, 8, 12, 16, 20, 24].map((at) => bytes.readUInt32BE(at));
      const name = program === PROGRAM ? CALLS[procedure] : undefined;
      handle({ bytes, name, procedure, type, serial, status, payload: bytes.subarray(HEADER_BYTES) });
    }
  });
}

export function answer({ procedure, serial }, parts = [], { type = REPLY, status = 0 } = {}) {
  const payload = Buffer.concat(parts);
  return Buffer.concat([
    ...[HEADER_BYTES + payload.length, PROGRAM, 1, procedure, type, serial, status].map(int),
    payload,
  ]);
}

/** VIR_ERR_OPERATION_FAILED, with no domain, network or further strings. */
export const refusal = (call, message) =>
  answer(call, [int(9), int(0), int(1), text(message), int(2), Buffer.alloc(28)], { status: 1 });
