import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { CHECKOUT, startHost, testWith } from "../../lab/index.js";
import { outcomes, project, SLOW } from "./support.js";

// Started and not waited for: the example has to do that itself.
const DOCKERD = "dockerd --iptables=false --bridge=none --storage-driver=vfs >/var/log/dockerd.log 2>&1 &";
const example = (name) => readFileSync(join(CHECKOUT, "profiles/swarm", name), "utf8");

testWith("root", "docker")(
  "the Swarm example makes three nodes, and changes nothing when applied again",
  async () => {
    const names = ["manager", "worker1", "worker2"];
    const setup = `rm -rf /var/lib/docker /etc/docker\n${DOCKERD}`;
    const hosts = await Promise.all(names.map((hostname) => startHost({ hostname, cgroup: true, setup })));
    const { dir, write, must, stored } = await project({});
    write({
      cloud: `script: ${dir}/deploy.sh\n`,
      "cloud.providers": example("cloud.providers").replace("~/.ssh/id_ed25519", hosts[0].keyFile),
      "cloud.profiles": example("cloud.profiles"),
      "swarm.map": example("swarm.map").replace(/192\.0\.2\.1(\d)/g, (_, index) => hosts[index].address),
    });
    const apply = () => must("-P", "-m", join(dir, "swarm.map"));
    const nodes = () => hosts[0].must("docker node ls --format '{{.Hostname}} {{.Status}} {{.ID}}' | sort");

    const first = await apply();
    await expect.poll(nodes, { timeout: 60_000 }).toMatch(/^manager Ready .*\nworker1 Ready .*\nworker2 Ready .*\n$/);
    expect(first.stdout + first.stderr + stored()).not.toContain("SWMTKN");

    const before = await nodes();
    const { result } = await apply();
    expect(new Set(names.flatMap((name) => outcomes(result[name])))).toEqual(new Set(["done-earlier"]));
    expect(await nodes()).toBe(before);
  },
  SLOW,
);
