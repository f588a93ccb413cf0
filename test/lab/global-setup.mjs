// moto takes seconds to start, so the test files share one. Each has accounts of its own in it.
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { askOwnMoto } from "./ec2/moto.mjs";

export default async function setUp() {
  const server = createServer(async (request, reply) => {
    try {
      reply.end(JSON.stringify(await askOwnMoto(...(await json(request)))));
    } catch (error) {
      reply.writeHead(500).end(String(error));
    }
  });
  // A test file may be idle for long, and must not find its connection closed as it sends.
  server.keepAliveTimeout = 0;
  await once(server.listen(0, "127.0.0.1"), "listening");
  process.env.SALTERN_LAB_MOTO = `http://127.0.0.1:${server.address().port}`;
  return () => {
    server.close().closeAllConnections();
  };
}
