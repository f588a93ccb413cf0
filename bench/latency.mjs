// The job on one host at a distance, where round trips are what counts.
import { once } from "node:events";
import { connect, createServer } from "node:net";
import { hostsOf } from "./job.mjs";
import { interleave, secondsOf } from "./measure.mjs";
import { withOpenTofu, withSaltern } from "./tools.mjs";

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

export async function latency({ runs }) {
  const [host] = await hostsOf(1);
  const proxy = await delayingProxy(host);
  const hosts = [{ ...host, address: "127.0.0.1", port: proxy.address().port }];
  const samples = await interleave({ ours: withSaltern(hosts), theirs: withOpenTofu(hosts) }, Math.min(runs, 5));
  proxy.close();
  const work = `1 host, keys ready-made, ${ROUND_TRIP_MS} ms away`;
  return [{ work, ours: secondsOf(samples.ours), against: "OpenTofu", theirs: secondsOf(samples.theirs), chart: true }];
}
