// The copy job against OpenTofu: on many hosts, where processor time counts, and far away, where round trips do.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { hostsOf } from "./job.mjs";
import { folderOf, interleave, saltern, secondsOf } from "./measure.mjs";
import { PEERS, withOpenTofu, withSaltern } from "./tools.mjs";

const ROUND_TRIP_MS = 50;

function relay(from, to) {
  const later = (act) => setTimeout(act, ROUND_TRIP_MS / 2);
  from.on("data", (chunk) => later(() => to.write(chunk)));
  from.on("end", () => later(() => to.end()));
  from.on("error", () => to.destroy());
}

/** Delays the data in each direction. TCP's own handshake and acknowledgements are not delayed. */
async function delayingProxy({ address, port }) {
  const options = { noDelay: true, allowHalfOpen: true };
  const server = createServer(options, (near) => {
    const far = connect({ host: address, port, ...options });
    relay(near, far);
    relay(far, near);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return server;
}

/** `musts` bound a first run on the benchmark's own Node, and a later run on Node 24, which keeps compiled code. */
async function againstOpenTofu(hosts, runs, { work, musts, aim }) {
  const cache = { XDG_CACHE_HOME: folderOf() };
  const contenders = {
    first: withSaltern(hosts, { run: (dir, args) => saltern(dir, args, { env: { XDG_CACHE_HOME: folderOf() } }) }),
    cached: withSaltern(hosts, { run: (dir, args) => saltern(dir, args, { node: PEERS.node24.program, env: cache }) }),
    tofu: withOpenTofu(hosts),
  };
  const { first, cached, tofu } = await interleave(contenders, runs);
  const peer = { against: "OpenTofu", theirs: secondsOf(tofu), aim };
  const major = Number.parseInt(process.versions.node, 10);
  return [
    { work: `${work}, first run on Node ${major}`, ours: secondsOf(first), must: musts[0], ...peer, chart: true },
    { work: `${work}, Node 24 with its cache`, ours: secondsOf(cached), must: musts[1], ...peer },
  ];
}

export async function copy({ runs, small }) {
  const hosts = await hostsOf(small ? 2 : 20);
  return againstOpenTofu(hosts, runs, { work: `The copy job on ${hosts.length} hosts`, musts: [1.1, 1], aim: 0.8 });
}

export async function latency({ runs }) {
  const [host] = await hostsOf(1);
  const proxy = await delayingProxy(host);
  const hosts = [{ ...host, address: "127.0.0.1", port: proxy.address().port }];
  const work = `The copy job on one host, ${ROUND_TRIP_MS} ms away`;
  return againstOpenTofu(hosts, runs, { work, musts: [0.7, 0.7], aim: 0.5 }).finally(() => proxy.close());
}
