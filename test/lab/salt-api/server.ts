import { readFileSync } from "node:fs";
import { createServer, type IncomingMessage, type RequestListener, type ServerResponse } from "node:http";
import { createServer as createTlsServer } from "node:https";
import { json } from "node:stream/consumers";
import { isMapping, type Mapping } from "../../../src/common/data.js";
import { messageOf } from "../../../src/common/errors.js";
import { listen } from "../../../src/sandbox/channel.js";
import { cannot } from "../../../src/sandbox/exit.js";
import type { Log } from "../../../src/sandbox/log.js";
import type { Options } from "../../../src/sandbox/options.js";
import { eventsOf, openBusSocket } from "./bus.js";
import { runCommand } from "./clients.js";
import { HttpError } from "./http-error.js";
import { hasExpired, type Session, Sessions } from "./sessions.js";

/** The stand-in's salt-api: `POST /login`, `POST /` and `GET /events` of rest_cherrypy, in JSON only. */
export async function startApi(options: Options, log: Log): Promise<void> {
  const settings = options.rest_cherrypy;
  if (!isMapping(settings) || !settings.port) throw new Error("salt-api needs rest_cherrypy, with a port.");
  const sessions = new Sessions(options);
  const handle: RequestListener = (request, response) => {
    serve(options, sessions, request, response).catch((error) => {
      if (response.headersSent) return void response.end();
      if (!(error instanceof HttpError)) log("error", `${request.url}: ${messageOf(error)}`);
      const { status, message } =
        error instanceof HttpError ? error : new HttpError(500, "An unexpected error occurred");
      response.writeHead(status, { "Content-Type": "text/html" }).end(`<p>${message.replaceAll("<", "&lt;")}</p>\n`);
    });
  };
  const pem = (name: string): Buffer => readFileSync(String(settings[name]));
  const server = settings.disable_ssl
    ? createServer(handle)
    : createTlsServer({ cert: pem("ssl_crt"), key: pem("ssl_key") }, handle);
  await listen(server, { host: String(settings.host ?? "0.0.0.0"), port: Number(settings.port) });
}

async function serve(
  options: Options,
  sessions: Sessions,
  request: IncomingMessage,
  response: ServerResponse,
): Promise<void> {
  const route = `${request.method} ${request.url}`;
  if (!["POST /login", "POST /", "GET /events"].includes(route)) throw new HttpError(404, cannot(`serve ${route}`));
  const session = route === "POST /login" ? undefined : sessions.find(request.headers["x-auth-token"]);
  if (session && route === "GET /events") return streamEvents(options, session, response);
  const commands = await commandsIn(request);
  // Nothing is served, not even a login, unless the master runs.
  (await openBusSocket(options, "pull")).destroy();
  const results: unknown[] = [];
  for (const command of commands)
    results.push(session ? await runCommand(options, session, command) : sessions.logIn(command));
  response.writeHead(200, { "Content-Type": "application/json" }).end(JSON.stringify({ return: results }));
}

async function commandsIn(request: IncomingMessage): Promise<Mapping[]> {
  const commands = [await json(request).catch(() => undefined)].flat();
  if (!commands.every(isMapping)) throw new HttpError(400, "Invalid JSON document");
  return commands;
}

async function streamEvents(options: Options, session: Session, response: ServerResponse): Promise<void> {
  const pub = await openBusSocket(options, "pub");
  response.once("close", () => pub.destroy());
  response.writeHead(200, { "Content-Type": "text/event-stream" }).write("retry: 400\n");
  for await (const event of eventsOf(pub)) {
    response.write(`tag: ${event.tag}\ndata: ${JSON.stringify(event)}\n\n`);
    if (hasExpired(session)) break;
  }
  response.end();
}
