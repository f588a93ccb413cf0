// EC2 for tests. Each cloud is stopped, with its hosts, when the test file ends.
import { afterAll } from "vitest";
import { startEc2 as startBareEc2 } from "./ec2/index.mjs";

export { IMAGE } from "./ec2/index.mjs";
export { field, fields, refusal } from "./ec2/xml.mjs";

const clouds: Awaited<ReturnType<typeof startBareEc2>>[] = [];

afterAll(() => Promise.all(clouds.map((cloud) => cloud.stop())));

export async function startEc2(options = {}) {
  const cloud = await startBareEc2(options);
  clouds.push(cloud);
  return cloud;
}
