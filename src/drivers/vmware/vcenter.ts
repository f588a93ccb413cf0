import {
  AskOnce,
  type CloudCode,
  CloudError,
  Findings,
  type HttpReply,
  type Mapping,
  orAbsent,
  type ProviderSpec,
  patienceOf,
  type Refusal,
  type Reporter,
  type RestCall,
  RestClient,
  type RestOptions,
  refusedWith,
  registerSecret,
  type WaitOptions,
  waitFor,
} from "../kit/index.js";
import type { VmwareSettings } from "./settings.js";
import { bodyOf, envelope, many, type Ref, TYPE, typed } from "./soap.js";

type Provider = ProviderSpec<VmwareSettings>;
type Manager =
  | "propertyCollector"
  | "viewManager"
  | "sessionManager"
  | "searchIndex"
  | "eventManager"
  | "customizationSpecManager"
  | "taskManager";
export type Service = Record<Manager | "rootFolder", Ref> & { about: { fullName: string; instanceUuid?: string } };

/** One of vCenter's objects, with the properties that were asked for under their paths. Numbers and flags are text. */
export type Found<Properties> = Partial<Properties> & { ref: Ref };

interface Fault {
  fault: Mapping;
  localizedMessage?: string;
}

interface TaskInfo {
  state: "queued" | "running" | "success" | "error";
  descriptionId: string;
  error?: Fault;
  result?: Ref;
}

interface Page {
  token?: string;
  objects?: { obj: Ref; propSet?: { name: string; val: unknown }[]; missingSet?: { path: string; fault: Fault }[] }[];
}

const CODES: Record<string, CloudCode> = {
  NotAuthenticated: "cloud-credentials",
  InvalidLogin: "cloud-credentials",
  NoPermission: "cloud-permission",
};

const FIXES = {
  "cloud-credentials": "Check the provider's user and password.",
  "cloud-permission": "docs/drivers/vmware.md lists the privileges that are needed.",
  "cloud-unreachable": "Check url and port. For vCenter's own certificate, set ca_file to its root certificate.",
  "bad-reply": "Check url and port.",
};

function meaningOf(fault: Mapping, words = ""): Refusal {
  const reason = `${fault[TYPE]}`;
  const named = [reason, fault.privilegeId, fault.invalidProperty].filter(Boolean).join(" ");
  const transient = reason === "TaskInProgress" || reason === "ConcurrentAccess";
  const notFound = reason === "ManagedObjectNotFound" || reason === "NotFound";
  return {
    reason,
    message: `${words.replace(/\.$/, "")} (${named})`.trim(),
    code: CODES[reason],
    notFound,
    transient,
    unsure: false,
  };
}

function readError(_json: Mapping, reply: HttpReply): Refusal | undefined {
  const fault = bodyOf(reply.body)?.Fault as { faultstring?: string; detail?: Record<string, Mapping> } | undefined;
  if (!fault) return undefined;
  const [name = "Fault", detail] = Object.entries(fault.detail ?? {})[0] ?? [];
  return meaningOf({ [TYPE]: name.replace(/(?<=.)Fault$/, ""), ...detail }, fault.faultstring);
}

function failure(what: string, { fault, localizedMessage }: Fault): CloudError {
  const { code = "action-failed", message, ...meaning } = meaningOf(fault, localizedMessage);
  return new CloudError(code, `vCenter failed at ${what}: ${message}.`, meaning);
}

function sdkUrl(provider: Provider): string {
  const { url, protocol, port, password } = provider.settings;
  const found = new Findings(provider);
  const address = url.includes("://") ? url : `${protocol}://${url}`;
  if (!/^https?:\/\/[^@/?#]+(\/sdk)?\/?$/.test(address) || !URL.canParse(address)) {
    found.bad("url", "url is not a host name.", "Write it like vcenter.example.com.");
  }
  if (!password) found.missing("password", "The provider lacks password.", "Add the vCenter user's.");
  found.throwIfAny();
  return Object.assign(new URL(address), port && { port }).origin;
}

/** A session with one vCenter. It logs in when it is first needed, and again when it has expired. */
export class VCenter {
  readonly settings: Provider["settings"];
  readonly answers = new AskOnce();
  readonly #rest: RestClient;
  readonly #logins = new AskOnce();
  #session: { cookie: string } | undefined;

  constructor(provider: Provider, report: Reporter, tls: Pick<RestOptions, "ca" | "tls">) {
    const [url, { apiMs }] = [sdkUrl(provider), patienceOf(provider.settings)];
    this.settings = provider.settings;
    this.#rest = new RestClient({ title: "vCenter", url, apiMs, report, readError, fixes: FIXES, ...tls });
  }

  service(signal: AbortSignal): Promise<Service> {
    const instance = { type: "ServiceInstance", "#text": "ServiceInstance" };
    return this.answers.answer(["service"], signal, async () => {
      return (await this.#send<Service>("RetrieveServiceContent", instance, {}, { signal, repeatable: true })).value;
    });
  }

  /** A call that changes something. After a lost reply it is not sent again. */
  call<T>(method: string, target: Ref, args: Mapping, call: RestCall): Promise<T> {
    return this.#loggedIn(
      call.signal,
      async (headers) => (await this.#send<T>(method, target, args, { ...call, headers })).value,
    );
  }

  /** A call to one of vCenter's managers that only reads. */
  async ask<T>(manager: Manager, method: string, args: Mapping, signal: AbortSignal): Promise<T> {
    return this.call(method, (await this.service(signal))[manager], args, { signal, repeatable: true });
  }

  /** The properties of one object, or `undefined` if vCenter says that it is gone. */
  async read<Properties>(
    ref: Ref,
    paths: (keyof Properties)[],
    signal: AbortSignal,
  ): Promise<Found<Properties> | undefined> {
    const specSet = { propSet: { type: ref.type, pathSet: paths }, objectSet: { obj: ref } };
    const all = this.#loggedIn(signal, (headers) =>
      this.#retrieve<Properties>(specSet, { signal, headers, repeatable: true }),
    );
    return (await all.catch(orAbsent))?.[0];
  }

  async property<T>(ref: Ref, path: string, signal: AbortSignal): Promise<T | undefined> {
    return (await this.read<Record<string, T>>(ref, [path], signal))?.[path];
  }

  /** The properties of every object of one type. */
  async every<Properties>(
    type: string,
    paths: (keyof Properties)[],
    signal: AbortSignal,
  ): Promise<Found<Properties>[]> {
    const { viewManager, rootFolder } = await this.service(signal);
    // A view lasts as long as its session, so both calls must be of one.
    return this.#loggedIn(signal, async (headers) => {
      const call = { signal, headers, repeatable: true };
      const view = await this.#logins.answer([headers, type], signal, () =>
        this.#send<Ref>("CreateContainerView", viewManager, { container: rootFolder, type, recursive: true }, call),
      );
      const selectSet = typed("TraversalSpec", { type: "ContainerView", path: "view" });
      return this.#retrieve(
        { propSet: { type, pathSet: paths }, objectSet: { obj: view.value, skip: true, selectSet } },
        call,
      );
    });
  }

  waiting(signal: AbortSignal, { wait_for_ip_timeout, wait_for_ip_interval } = this.settings): WaitOptions {
    return { signal, timeoutMs: wait_for_ip_timeout * 1000, maxIntervalMs: wait_for_ip_interval * 500 };
  }

  /** Starts a task, waits for it, and gives the object that it made. */
  async perform(
    method: string,
    target: Ref,
    args: Mapping,
    call: RestCall,
    limits = this.settings,
  ): Promise<Ref | undefined> {
    const task = await this.call<Ref>(method, target, args, call);
    const info = await this.#ended(task, this.waiting(call.signal, limits));
    if (!info)
      throw new CloudError("outcome-unknown", `vCenter has forgotten the task of ${method}.`, { unsure: true });
    if (!info.error) return info.result;
    await call.intent?.refused();
    throw failure(method, info.error);
  }

  /** Waits for those of an object's recent tasks that `matters` picks by their kind, such as `VirtualMachine.clone`. */
  async settle(ref: Ref, signal: AbortSignal, matters = /./): Promise<void> {
    const tasks = (await this.property<Ref[]>(ref, "recentTask", signal)) ?? [];
    await Promise.all(tasks.map((task) => this.#ended(task, this.waiting(signal), matters)));
  }

  /** vCenter allows only so many sessions, and keeps an idle one for half an hour. */
  async close(): Promise<void> {
    if (!this.#session) return;
    const signal = AbortSignal.timeout(5000);
    const call = { signal, headers: this.#session, patience: () => 0 };
    // The run's result does not depend on it, and the client has logged the failure.
    await this.#send("Logout", (await this.service(signal)).sessionManager, {}, call).catch(() => {});
  }

  async #ended(task: Ref, options: WaitOptions, matters = /./): Promise<TaskInfo | undefined> {
    const probe = async () => {
      const info = await this.property<TaskInfo>(task, "info", options.signal);
      return (
        (!info || info.state === "success" || info.state === "error" || !matters.test(info.descriptionId)) && { info }
      );
    };
    return (await waitFor(`vCenter's ${task["#text"]}`, probe, options)).info;
  }

  async #retrieve<Properties>(specSet: Mapping, call: RestCall): Promise<Found<Properties>[]> {
    const { propertyCollector } = await this.service(call.signal);
    const next = async (method: string, args: Mapping) =>
      (await this.#send<Page | undefined>(method, propertyCollector, args, call)).value;
    let page = await next("RetrievePropertiesEx", { specSet, options: {} });
    const objects = many(page?.objects);
    while (page?.token) {
      page = await next("ContinueRetrievePropertiesEx", { token: page.token });
      objects.push(...many(page?.objects));
    }
    return objects.map(({ obj, propSet, missingSet }) => {
      // This call needs no login: to an expired session it answers with a fault in place of each property.
      const expired = many(missingSet).find(({ fault }) => fault.fault[TYPE] === "NotAuthenticated");
      if (expired) throw failure(`reading ${expired.path}`, expired.fault);
      return {
        ...Object.fromEntries(many(propSet).map(({ name, val }) => [name, val])),
        ref: obj,
      } as Found<Properties>;
    });
  }

  async #loggedIn<T>(signal: AbortSignal, work: (headers: { cookie: string }) => Promise<T>): Promise<T> {
    const logIn = () => this.#logins.answer([], signal, () => this.#logIn(signal));
    const session = await logIn();
    return work(session).catch(async (error) => {
      if (!refusedWith(error, /^NotAuthenticated$/)) throw error;
      if (this.#session === session) this.#logins.forget();
      this.#session = this.#session === session ? undefined : this.#session;
      return work(await logIn());
    });
  }

  async #logIn(signal: AbortSignal): Promise<{ cookie: string }> {
    const { user: userName, password } = this.settings;
    const { sessionManager } = await this.service(signal);
    const { headers } = await this.#send("Login", sessionManager, { userName, password }, { signal, repeatable: true });
    const cookie = headers["set-cookie"]?.find((one) => one.startsWith("vmware_soap_session="))?.split(";")[0];
    if (!cookie) throw this.#rest.strange("Login");
    registerSecret(cookie);
    this.#session = { cookie };
    return this.#session;
  }

  async #send<T>(method: string, target: Ref, args: Mapping, call: RestCall): Promise<HttpReply & { value: T }> {
    const headers = { ...call.headers, "content-type": "text/xml; charset=utf-8", soapaction: '"urn:vim25/6.7"' };
    const body = envelope(method, target, args);
    const reply = await this.#rest.send("POST", "/sdk", { ...call, headers, what: method, body });
    const response = bodyOf(reply.body)?.[`${method}Response`];
    if (response === undefined) throw this.#rest.strange(method);
    return { ...reply, value: (response as { returnval: T }).returnval };
  }
}
