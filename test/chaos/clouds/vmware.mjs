// The fake vCenter, with a stranger's VMs in it. See ../clouds.mjs for what a cloud offers.
import { startVsphere } from "../../lab/vsphere/server.mjs";
import { onFakeApi } from "../on-fake-api.mjs";

export default async function (_login, namesakes, judge) {
  const fake = await startVsphere({ hosts: true });
  for (const name of ["bystander", ...namesakes]) fake.addVm(name);
  const byId = (id) => fake.machines().find((vm) => vm["config.instanceUuid"] === id);
  return {
    ...onFakeApi(fake, judge, {
      classesOf: ({ operation }) => {
        return {
          change: operation.endsWith("_Task"),
          launch: operation === "CloneVM_Task",
          removal: operation === "Destroy_Task",
        };
      },
      machines: () =>
        fake.machines().map((vm) => ({
          ...{ id: vm["config.instanceUuid"], name: vm.name, host: vm.host },
          token: /token=(\w+)/.exec(fake.extraOf(vm)["saltern.labels"])?.[1],
          state: [vm["runtime.powerState"], vm["config.changeVersion"]].join(),
        })),
    }),
    extras: { devices: { disk: { Data: { size: 1 } } } },
    secrets: [fake.password],
    lag: (ms) => Object.assign(fake.options, { taskMs: ms }),
    copy: (id, name) => fake.addVm(name, "templates", { "config.extraConfig": byId(id)["config.extraConfig"] }),
  };
}
