import { AsyncLocalStorage } from "node:async_hooks";
import { badArgument, type Mapping } from "../kit/index.js";
import {
  ActionService,
  DomainRecordService,
  DomainService,
  DropletService,
  ImageService,
  instance,
  RegionService,
  SizeService,
  SshService,
} from "./library.js";

type Send = (method: string, path: string, query?: Mapping, body?: string) => Promise<Mapping>;

// digitalocean-js sends every account's requests through one axios instance, with the last token that it was given.
// So it is given no token, and each request goes to the client of the call that made it.
const sender = new AsyncLocalStorage<Send>();

instance.defaults.adapter = async (config) => {
  const send = sender.getStore();
  if (!send) throw new Error("A digitalocean-js service was called outside withServices.");
  const { method = "get", url: path = "", params: query, data: body } = config;
  const data = await send(method.toUpperCase(), path, query, body);
  return { data, status: 200, statusText: "OK", headers: {}, config };
};

const services = {
  actions: new ActionService(),
  domains: new DomainService(),
  records: new DomainRecordService(),
  droplets: new DropletService(),
  images: new ImageService(),
  regions: new RegionService(),
  sizes: new SizeService(),
  keys: new SshService(),
};

export type Services = typeof services;

export function withServices<T>(send: Send, use: (services: Services) => Promise<T>): Promise<T> {
  return sender.run(send, use, services);
}

/** A user's text as one part of a path. The services do not escape it. */
export function segment(text: string): string {
  if (/^\.*$/.test(text)) throw badArgument(`"${text}" is not a name that DigitalOcean could know.`);
  return encodeURIComponent(text).replaceAll("%3A", ":");
}
