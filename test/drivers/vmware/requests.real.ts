// Runs the driver's tests, and then compares each request with pyVmomi's, since vcsim accepts XML that vCenter refuses.
// SALTERN_PYVMOMI names a Python that has pyVmomi, such as Debian's with python3-pyvmomi.
import { join } from "node:path";
import { expect, test } from "vitest";
import { fakeApis } from "../../lab/fake-api.mjs";
import { capture } from "../../lab/index.js";
import "./driver.test.js";

const python = process.env.SALTERN_PYVMOMI;

async function faultsOf(exchanges) {
  const judged = await capture(python, [join(import.meta.dirname, "judge.py")], { input: JSON.stringify(exchanges) });
  expect(judged.code, judged.stderr).toBe(0);
  return JSON.parse(judged.stdout);
}

test.skipIf(!python)(
  `every request is as pyVmomi writes it, and it reads the fake's replies${python ? "" : " [needs SALTERN_PYVMOMI]"}`,
  async () => {
    const requests = fakeApis.flatMap((fake) => fake.requests);
    const exchanges = new Map(requests.map(({ text, reply }) => [text, reply?.status === 200 ? reply.text : null]));
    expect(await faultsOf([...exchanges])).toEqual([]);
    expect(new Set(requests.map(({ operation }) => operation)).size).toBeGreaterThanOrEqual(30);

    const { text } = requests.find(({ operation }) => operation === "CloneVM_Task");
    const misordered = text.replace("<powerOn>false</powerOn>", "").replace("<template>", "<powerOn>false</powerOn>$&");
    const spoilt = [
      misordered,
      text.replaceAll("powerOn>", "powerUp>"),
      text.replace("<template>false</template>", ""),
    ];
    for (const request of spoilt) expect(await faultsOf([[request, null]])).toHaveLength(1);
  },
);
