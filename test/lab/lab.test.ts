import { once } from "node:events";
import { createServer } from "node:net";
import { expect, test } from "vitest";
import { BRIDGE_ADDRESS, CHECKOUT, capture, describeWith, reserveSubnet, startHost, succeed } from "./index.js";

function ssh(host, user, command) {
  const options = ["-F", "none", "-oStrictHostKeyChecking=no", "-oUserKnownHostsFile=/dev/null", "-oBatchMode=yes"];
  return succeed("ssh", [...options, "-i", host.keyFile, `${user}@${host.address}`, command]);
}

describeWith("root")("the lab", () => {
  test("has no route out", async () => {
    expect(await succeed("ip", ["route", "show", "default"])).toBe("");
  });

  test("a host takes a login and sudo, sees the checkout, and keeps its files to itself", async () => {
    const [one, other] = await Promise.all([startHost({ users: { ann: { sudo: true } } }), startHost()]);
    expect(await ssh(one, "ann", "sudo touch /etc/mark && hostname")).toBe(`${one.hostname}\n`);
    expect(await ssh(other, "root", `node -p 'require("${CHECKOUT}/package.json").name'`)).toBe("saltern\n");
    expect([await one.exists("/etc/mark"), await other.exists("/etc/mark")]).toEqual([true, false]);
    expect((await capture("test", ["-e", "/etc/mark"])).code).toBe(1);
  });

  test("a host reaches a server of the test at the bridge address", async () => {
    const server = createServer((socket) => socket.end("hello")).listen(0, BRIDGE_ADDRESS);
    const [host] = await Promise.all([startHost(), once(server, "listening")]);
    expect(await host.must(`bash -c 'cat </dev/tcp/${BRIDGE_ADDRESS}/${server.address().port}'`)).toBe("hello");
    server.close();
  });

  test("a stopped host's address can be given to a new one", async () => {
    const address = reserveSubnet().address(7);
    const first = await startHost({ address, hostname: "first" });
    await first.restartSshd();
    expect(await ssh(first, "root", "hostname")).toBe("first\n");
    await first.stop();
    expect(await ssh(await startHost({ address, hostname: "second" }), "root", "hostname")).toBe("second\n");
  });
});
