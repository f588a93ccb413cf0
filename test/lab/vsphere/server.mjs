// A stateful fake of vCenter's SOAP API, whose guests boot and are customized. See ../README.md.
import { randomUUID } from "node:crypto";
import { startFakeApi } from "../fake-api.mjs";
import { furnished, isAdapter, refusal } from "./inventory.mjs";
import { callIn, fault, idOf, many, property, response, typed } from "./soap.mjs";

const NOW = "2025-01-01T10:00:00Z";
const MANAGERS = {
  propertyCollector: "PropertyCollector",
  viewManager: "ViewManager",
  sessionManager: "SessionManager",
  eventManager: "EventManager",
  customizationSpecManager: "CustomizationSpecManager",
  searchIndex: "SearchIndex",
  taskManager: "TaskManager",
};
const SUBTYPES = {
  ClusterComputeResource: "ComputeResource",
  VmwareDistributedVirtualSwitch: "DistributedVirtualSwitch",
};
const isA = ({ ref }, type) =>
  [ref.type, SUBTYPES[ref.type]].includes(type) ||
  (type === "ManagedEntity" && !/Task|View|Snapshot|Manager|Collector|Index/.test(ref.type));
const disksOf = (vm) => vm["config.hardware.device"].filter((device) => device["xsi:type"] === "VirtualDisk");
const extraOf = (vm) => Object.fromEntries(vm["config.extraConfig"].map(({ key, value }) => [key, value["#text"]]));
const STORED_INFO = { name: "linux", description: "", type: "Linux" };
const STORED_SPEC = {
  identity: typed("CustomizationLinuxPrep", {
    hostName: typed("CustomizationVirtualMachineName"),
    domain: "stored.test",
  }),
  globalIPSettings: {},
  nicSettingMap: { adapter: { ip: typed("CustomizationDhcpIpGenerator") } },
};

export async function startVsphere({ hosts, tls, ...given } = {}) {
  const options = {
    taskMs: 5,
    pageSize: 100,
    failTasks: [],
    tools: true,
    customizing: "CustomizationSucceeded",
    ...given,
  };
  const { inventory, root, east, template } = furnished();
  const [user, password, instanceUuid] = ["saltern@vsphere.local", `p<&>w-${randomUUID()}`, randomUUID()];
  const [sessions, pages, events] = [new Set(), new Map(), []];
  const managers = Object.fromEntries(
    Object.entries(MANAGERS).map(([name, type]) => [name, inventory.add(type, name)]),
  );
  managers.customizationSpecManager.info = [STORED_INFO];
  const vms = () => inventory.all("VirtualMachine");

  function task(object, descriptionId, effect) {
    const made = inventory.add("Task", descriptionId);
    const about = { key: idOf(made.ref), task: made.ref, descriptionId, entity: object.ref };
    const set = (state, outcome) => {
      const rest = { reason: typed("TaskReasonUser", { userName: user }), queueTime: NOW, eventChainId: 1 };
      made.info = { ...about, state, cancelled: false, cancelable: false, ...outcome, ...rest };
    };
    set("running");
    for (const { recentTask } of [object, managers.taskManager]) recentTask.push(made.ref);
    fake.later(options.taskMs, async () => {
      try {
        if (options.failTasks.includes(descriptionId))
          throw refusal("NoDiskSpace", "Insufficient disk space.", { datastore: "fast" });
        inventory.at(object.ref);
        const result = await effect();
        set("success", { result: result?.ref && typed("ManagedObjectReference", result.ref) });
      } catch (error) {
        if (!error.reason) throw error;
        set("error", { error: { fault: typed(error.reason, error.details), localizedMessage: error.message } });
      }
    });
    return made.ref;
  }

  function demandState(vm, ...allowed) {
    const existingState = vm["runtime.powerState"];
    if (vm["config.template"]) throw refusal("NotSupported", "The operation is not supported on the object.");
    if (!allowed.includes(existingState))
      throw refusal("InvalidPowerState", `It is ${existingState}.`, { existingState });
  }

  function configure(vm, spec = {}) {
    if (spec.changeVersion && spec.changeVersion !== vm["config.changeVersion"]) {
      throw refusal("ConcurrentAccess", "Cannot complete operation due to concurrent modification.");
    }
    inventory.changeDevices(vm, spec.deviceChange);
    const { instanceUuid, annotation, guestId, numCPUs, memoryMB, numCoresPerSocket } = spec;
    const changed = {
      ...{ "config.instanceUuid": instanceUuid, "config.annotation": annotation, "config.guestId": guestId },
      ...{ "config.hardware.numCPU": numCPUs && +numCPUs, "config.hardware.memoryMB": memoryMB && +memoryMB },
      "config.hardware.numCoresPerSocket": numCoresPerSocket && +numCoresPerSocket,
      "config.changeVersion": randomUUID(),
    };
    for (const [path, value] of Object.entries(changed)) if (value !== undefined) vm[path] = value;
    for (const { key, value } of many(spec.extraConfig)) {
      const others = vm["config.extraConfig"].filter((other) => other.key !== key);
      vm["config.extraConfig"] = value["#text"] ? [...others, { key, value }] : others;
    }
  }

  function place(name, folder, properties) {
    const twin = vms().find((vm) => vm.name === name && idOf(vm.parent) === idOf(folder));
    if (twin) throw refusal("DuplicateName", `The name '${name}' already exists.`, { name, object: twin.ref });
    return inventory.addVm(name, inventory.at(folder), properties);
  }

  function copy(source, name, folder, location) {
    const inherited = Object.entries(source).filter(([path]) =>
      /^config\.(hardware|extraConfig|guest|annot)/.test(path),
    );
    const store = location.datastore ? inventory.at(location.datastore).name : "fast";
    const vm = place(name, folder, {
      ...structuredClone(Object.fromEntries(inherited)),
      ...{ "config.files.vmPathName": `[${store}] ${name}/${name}.vmx`, resourcePool: location.pool, location },
    });
    for (const disk of disksOf(vm))
      disk.backing = inventory.newFile(vm, { ...disk, backing: { ...disk.backing, fileName: "" } });
    return vm;
  }

  /** Tools list Docker's bridge first. While a guest is being customized, they show the template's old address. */
  function report(vm, address) {
    const adapters = vm["config.hardware.device"].filter(isAdapter).map(({ key, macAddress }, at) => ({
      ...{ network: "VM Network", ipAddress: ["fe80::1", at === 0 ? address : `192.168.${at}.5`] },
      ...{ macAddress, connected: true, deviceConfigId: key },
    }));
    const docker = { ipAddress: "172.17.0.1", connected: true, deviceConfigId: -1 };
    if (options.tools)
      Object.assign(vm, { "guest.net": [docker, ...adapters.reverse()], "guest.ipAddress": "172.17.0.1" });
  }

  async function boot(vm) {
    demandState(vm, "poweredOff", "suspended");
    const metadata = JSON.parse(Buffer.from(extraOf(vm)["guestinfo.metadata"] ?? "e30=", "base64"));
    const keys = many(metadata["public-keys-data"]);
    // Without a key from cloud-init, the template lets the lab's own in.
    vm.host ??= await fake.boot(vm.name, ...(keys.length > 0 ? ["debian", keys] : ["root"]));
    vm["runtime.powerState"] = "poweredOn";
    if (!vm["config.tools.pendingCustomization"]) return report(vm, vm.host.address);
    delete vm["config.tools.pendingCustomization"];
    report(vm, "192.0.2.99");
    fake.later(options.customizeMs ?? options.taskMs, () => {
      const fullFormattedMessage = `Customization of ${vm.name}: ${options.customizing}`;
      const event = {
        key: events.length,
        chainId: 1,
        createdTime: NOW,
        userName: user,
        fullFormattedMessage,
        template: false,
      };
      events.push({ vm, event: typed(options.customizing, event) });
      report(vm, vm.host.address);
    });
  }

  function switchTo(state, vm, ...from) {
    demandState(vm, ...from);
    Object.assign(vm, { "runtime.powerState": state, "guest.net": [], "guest.ipAddress": undefined });
  }

  function page(objects) {
    const token = objects.length > options.pageSize ? randomUUID() : undefined;
    pages.set(token, objects.slice(options.pageSize));
    return objects.length > 0 ? { token, objects: objects.slice(0, options.pageSize) } : undefined;
  }

  function retrieve({ specSet: { propSet, objectSet } }) {
    const objects = many(objectSet).flatMap(({ obj, selectSet }) => {
      const object = inventory.at(obj);
      return selectSet
        ? [...inventory.objects.values()].filter((one) => one !== root && isA(one, object.name))
        : [object];
    });
    const contentOf = (object) => {
      const paths = many(propSet).flatMap(({ type, pathSet }) => (isA(object, type) ? pathSet : []));
      const present = paths.filter((path) => object[path] !== undefined);
      return { obj: object.ref, propSet: present.map((path) => property(path, object[path])) };
    };
    return page(objects.map(contentOf));
  }

  function snapshots(vm, change) {
    vm.snapshots = change(vm.snapshots ?? []);
    const tree = ([first, ...rest]) => first && [{ ...first, childSnapshotList: tree(rest) }];
    vm["snapshot.rootSnapshotList"] = tree(vm.snapshots);
    vm["snapshot.currentSnapshot"] = vm.snapshots.at(-1)?.snapshot;
  }

  const onVm = (name, effect) => (body) => {
    const vm = inventory.at(body._this);
    return task(vm, `VirtualMachine.${name}`, () => effect(vm, body));
  };
  const onSnapshot = (name, effect) => (body) =>
    onVm(name, (vm) => effect(vm, body))({ _this: inventory.at(body._this).parent });
  const methods = {
    RetrieveServiceContent: () => ({
      rootFolder: root.ref,
      about: { name: "vCenter", fullName: "VMware vCenter Server 8.0.2", apiType: "VirtualCenter", instanceUuid },
      ...Object.fromEntries(Object.entries(managers).map(([name, { ref }]) => [name, ref])),
    }),
    CreateContainerView: ({ type }) => inventory.add("ContainerView", type).ref,
    DestroyView: ({ _this }) => void inventory.objects.delete(idOf(_this)),
    RetrievePropertiesEx: retrieve,
    ContinueRetrievePropertiesEx: ({ token }) => page(pages.get(token)),
    FindByUuid: ({ uuid, instanceUuid }) =>
      vms().find((vm) => vm[instanceUuid === "true" ? "config.instanceUuid" : "config.uuid"] === uuid)?.ref,
    QueryEvents: ({ filter }) =>
      events
        .filter(
          ({ vm, event }) =>
            idOf(vm.ref) === idOf(filter.entity.entity) && many(filter.eventTypeId).includes(event["xsi:type"]),
        )
        .map(({ event }) => event),
    GetCustomizationSpec({ name }) {
      if (name !== "linux") throw refusal("NotFound", "The object or item referred to could not be found.");
      return { info: STORED_INFO, spec: STORED_SPEC };
    },
    CloneVM_Task: onVm("clone", (source, { folder, name, spec }) => {
      if (source["config.template"] && !spec.location.pool) throw refusal("InvalidArgument", "spec.location.pool");
      const vm = copy(source, name, folder, spec.location);
      configure(vm, spec.config);
      return vm;
    }),
    InstantClone_Task: onVm("instantClone", async (source, { spec }) => {
      demandState(source, "poweredOn");
      const vm = Object.assign(copy(source, spec.name, spec.location.folder, spec.location), {
        "config.uuid": spec.biosUuid,
      });
      configure(vm, { extraConfig: spec.config });
      await boot(vm);
      return vm;
    }),
    CreateVM_Task: ({ _this, config, pool }) =>
      task(inventory.at(_this), "Folder.createVm", () => {
        const vm = place(config.name, _this, {
          resourcePool: pool,
          "config.files.vmPathName": config.files.vmPathName,
        });
        configure(vm, config);
        return vm;
      }),
    ReconfigVM_Task: onVm("reconfigure", (vm, { spec }) => configure(vm, spec)),
    CustomizeVM_Task: onVm("customize", (vm, { spec }) => {
      demandState(vm, "poweredOff");
      if (vm["config.tools.pendingCustomization"]) throw refusal("CustomizationPending", "A customization is pending.");
      const numberOfNicsInSpec = many(spec.nicSettingMap).length;
      const numberOfNicsInVM = vm["config.hardware.device"].filter(isAdapter).length;
      if (numberOfNicsInSpec !== numberOfNicsInVM) {
        throw refusal("NicSettingMismatch", "The adapters do not match.", { numberOfNicsInSpec, numberOfNicsInVM });
      }
      Object.assign(vm, { customization: spec, "config.tools.pendingCustomization": "imcf-1" });
    }),
    PowerOnVM_Task: onVm("powerOn", boot),
    PowerOffVM_Task: onVm("powerOff", (vm) => switchTo("poweredOff", vm, "poweredOn", "suspended")),
    SuspendVM_Task: onVm("suspend", (vm) => switchTo("suspended", vm, "poweredOn")),
    ResetVM_Task: onVm("reset", (vm) => demandState(vm, "poweredOn")),
    UpgradeTools_Task: onVm("upgradeTools", (vm) => void Object.assign(vm, { "guest.toolsStatus": "toolsOk" })),
    UpgradeVM_Task: onVm(
      "upgradeVirtualHardware",
      (vm, { version }) => void Object.assign(vm, { "config.version": version }),
    ),
    ShutdownGuest: ({ _this }) =>
      fake.later(options.taskMs, () => switchTo("poweredOff", inventory.at(_this), "poweredOn")),
    RebootGuest: ({ _this }) => demandState(inventory.at(_this), "poweredOn"),
    TerminateVM: ({ _this }) => switchTo("poweredOff", inventory.at(_this), "poweredOn"),
    MarkAsTemplate({ _this }) {
      demandState(inventory.at(_this), "poweredOff");
      inventory.at(_this)["config.template"] = true;
    },
    Destroy_Task: onVm("destroy", async (vm) => {
      if (!vm["config.template"]) demandState(vm, "poweredOff", "suspended");
      inventory.objects.delete(idOf(vm.ref));
      for (const { backing } of disksOf(vm)) inventory.files.delete(backing.fileName);
      await vm.host?.stop();
    }),
    CreateSnapshot_Task: onVm("createSnapshot", (vm, { name, description = "" }) => {
      const made = inventory.add("VirtualMachineSnapshot", name, vm);
      const about = { name, description, id: 1, createTime: NOW, state: vm["runtime.powerState"], quiesced: false };
      snapshots(vm, (all) => [...all, { snapshot: made.ref, vm: vm.ref, ...about }]);
      return made;
    }),
    RevertToCurrentSnapshot_Task: onVm("revertToCurrentSnapshot", () => {}),
    RevertToSnapshot_Task: onSnapshot(
      "revert",
      (vm, { _this }) => void Object.assign(vm, { "snapshot.currentSnapshot": _this }),
    ),
    RemoveSnapshot_Task: onSnapshot("remove", (vm, { _this }) =>
      snapshots(vm, (all) => all.filter(({ snapshot }) => idOf(snapshot) !== idOf(_this))),
    ),
    RemoveAllSnapshots_Task: onVm("removeAllSnapshots", (vm) => snapshots(vm, () => [])),
  };

  function run({ operation, body, headers: { cookie } }) {
    const reply = (value, headers) => ({ status: 200, headers, text: response(operation, value) });
    if (operation === "Login") {
      if (body.userName !== user || body.password !== password) {
        throw refusal("InvalidLogin", "Cannot complete login due to an incorrect user name or password.");
      }
      const session = `vmware_soap_session="${randomUUID()}"`;
      sessions.add(session);
      return reply({ key: "1", userName: user }, { "set-cookie": `${session}; Path=/; HttpOnly` });
    }
    if (operation !== "RetrieveServiceContent" && !sessions.has(cookie)) {
      if (operation !== "RetrievePropertiesEx") throw refusal("NotAuthenticated", "The session is not authenticated.");
      // The property collector needs no login: it answers, with a fault in place of each property.
      const missingSet = { path: "name", fault: { fault: typed("NotAuthenticated"), localizedMessage: "" } };
      return reply({ objects: { obj: many(body.specSet.objectSet)[0].obj, missingSet } });
    }
    return reply(operation === "Logout" ? void sessions.delete(cookie) : methods[operation](body));
  }

  const fake = await startFakeApi({
    ...{ tls, hosts },
    read({ text }) {
      const [operation, body] = callIn(text);
      return { operation, body, run };
    },
    refuse: ({ status, reason, message, details }) => ({
      status,
      text: reason ? fault(reason, message, details) : message,
    }),
  });

  return Object.assign(fake, {
    ...{ options, inventory, template, sessions, password, extraOf, disksOf },
    /** The virtual machines that are not templates. */
    machines: () => vms().filter((vm) => !vm["config.template"]),
    /** Someone else's running machine, in the named folder of the datacenter "east". */
    addVm: (name, folder = "templates", properties = {}) =>
      inventory.addVm(name, inventory.named(folder), {
        "runtime.powerState": "poweredOn",
        resourcePool: east.pool.ref,
        ...properties,
      }),
    provider: { driver: "vmware", url: "127.0.0.1", port: fake.port, protocol: tls ? "https" : "http", user, password },
    profile: { clonefrom: "debian-12", datacenter: "east", cluster: "east-cluster", folder: "web", cloud_init: true },
  });
}
