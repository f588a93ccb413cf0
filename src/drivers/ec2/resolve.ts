import type { Image, Subnet } from "@aws-sdk/client-ec2";
import { allow, type Problem } from "../kit/index.js";
import { filters, type Reply } from "./api.js";
import type { Call, Input } from "./commands.js";
import type { Region } from "./region.js";
import type { Network, Resolved } from "./request.js";
import { type Path, problemAt } from "./rules.js";
import type { Ec2Spec, InterfaceSettings } from "./settings.js";

export const DEFAULT_OWNERS = ["self", "amazon"];
const UNKNOWN = /\.(NotFound|Unavailable|Malformed)$|^InvalidInstanceType$/;

/** One machine's questions to EC2, and the faults that the answers show. */
export class Inquiry {
  readonly problems: Problem[] = [];

  constructor(
    readonly region: Region,
    readonly spec: Ec2Spec,
    readonly signal: AbortSignal,
  ) {}

  /** All pages, asked for once however many machines want them. No pages if EC2 knows no such thing. */
  ask<Name extends Call>(name: Name, input: Input<Name>): Promise<Reply<Name>[]> {
    const { region, signal } = this;
    const pages = async () => (await region.pages(name, input, signal).catch(allow(UNKNOWN))) ?? [];
    return region.answers.answer([name, input], signal, pages);
  }

  async images(input: Input<"DescribeImages">): Promise<Image[]> {
    const images = (await this.ask("DescribeImages", input)).flatMap((page) => page.Images ?? []);
    for (const { ImageId = "", Name = "" } of images) this.region.imageNames.set(ImageId, Name);
    return images;
  }

  fault(path: Path, message: string, fix: string, code?: string): undefined {
    this.problems.push(problemAt(this.spec, path, message, fix, code));
  }

  missing(path: Path, thing: string, fix = "Correct it, or the location."): undefined {
    this.fault(path, `There is no ${thing} in ${this.region.region}.`, fix, "not-in-cloud");
  }

  /** Once for all the machines that share it. */
  warn(path: Path, code: string, message: string, fix: string): Promise<void> {
    const problem = problemAt(this.spec, path, message, fix, code);
    return this.region.answers.answer([problem], this.signal, async () =>
      this.region.report({ type: "warning", problem }),
    );
  }
}

async function findImage(inquiry: Inquiry): Promise<Image | undefined> {
  const { image, owner = DEFAULT_OWNERS } = inquiry.spec.settings;
  if (!image) return undefined;
  const byId = image.startsWith("ami-");
  const input = byId ? { ImageIds: [image] } : { Owners: owner, Filters: filters({ name: image }) };
  const images = await inquiry.images(input);
  const usable = images.filter(({ State = "available" }) => State === "available");
  const [newest] = usable.sort((a, b) => (b.CreationDate ?? "").localeCompare(a.CreationDate ?? ""));
  if (newest) return newest;
  if (byId) return inquiry.missing(["image"], `available image ${image}`, "Each region has its own image ids.");
  const thing = `image named "${image}" owned by ${owner.join(" or ")}`;
  return inquiry.missing(["image"], thing, "Correct the name, or set owner to the publisher's account id.");
}

async function findSubnet(inquiry: Inquiry, path: Path, id?: string, name?: string): Promise<Subnet | undefined> {
  const input = id ? { SubnetIds: [id] } : { Filters: filters({ "tag:Name": name }) };
  const subnets = (await inquiry.ask("DescribeSubnets", input)).flatMap((page) => page.Subnets ?? []);
  if (subnets.length === 0) return inquiry.missing(path, id ? `subnet ${id}` : `subnet named "${name}"`);
  const zone = inquiry.spec.settings.availability_zone;
  const [subnet, ...others] = subnets.filter(({ AvailabilityZone }) => !zone || AvailabilityZone === zone);
  if (!subnet) return inquiry.fault(path, `Subnet ${id ?? name} is not in ${zone}.`, "Remove availability_zone.");
  if (others.length === 0) return subnet;
  const ids = [subnet, ...others].map(({ SubnetId }) => SubnetId).join(", ");
  return inquiry.fault(path, `Several subnets are named "${name}": ${ids}.`, "Name one by its id.");
}

/** Security groups, with the setting that names each. */
type Wanted = { path: Path; by: "group-id" | "group-name"; value: string }[];

function wanted(path: Path, by: Wanted[number]["by"], values: string[] = []): Wanted {
  return values.map((value, index) => ({ path: [...path, index], by, value }));
}

async function findGroups(inquiry: Inquiry, groups: Wanted, subnet: Subnet | undefined): Promise<Network> {
  const [ids, names] = [new Set<string>(), new Set<string>()];
  for (const { path, by, value } of groups) {
    const pages = await inquiry.ask("DescribeSecurityGroups", {
      Filters: filters({ [by]: value, "vpc-id": subnet?.VpcId }),
    });
    const id = pages.flatMap((page) => page.SecurityGroups ?? [])[0]?.GroupId;
    if (!id) inquiry.missing(path, `security group "${value}"${subnet ? ` of ${subnet.VpcId}` : ""}`);
    // With no subnet the machine lands in the default VPC, where EC2 looks the name up itself.
    else if (by === "group-name" && !subnet) names.add(value);
    else ids.add(id);
  }
  return { subnet, groupIds: [...ids], groupNames: [...names] };
}

async function findNetwork(inquiry: Inquiry, card?: InterfaceSettings, at: Path = []): Promise<Network> {
  if (card?.NetworkInterfaceId) return { groupIds: [], groupNames: [] };
  const { subnetid, subnetname, securitygroup, securitygroupid, securitygroupname } = inquiry.spec.settings;
  const [id, name] = [card?.SubnetId, card?.subnetname];
  let subnet: Subnet | undefined;
  if (id || name) {
    subnet = await findSubnet(inquiry, [...at, id ? "SubnetId" : "subnetname"], id, name);
  } else if (subnetid || subnetname) {
    subnet = await findSubnet(inquiry, [subnetid ? "subnetid" : "subnetname"], subnetid, subnetname);
  } else if (card) {
    inquiry.fault(at, `Interface ${card.DeviceIndex} has no subnet.`, "Set SubnetId or subnetname.", "missing-setting");
  }
  const own = [
    ...wanted([...at, "SecurityGroupId"], "group-id", card?.SecurityGroupId),
    ...wanted([...at, "securitygroupname"], "group-name", card?.securitygroupname),
  ];
  const shared = [
    ...wanted(["securitygroupid"], "group-id", securitygroupid),
    ...wanted(["securitygroup"], "group-name", securitygroup),
    ...wanted(["securitygroupname"], "group-name", securitygroupname),
  ];
  return findGroups(inquiry, own.length > 0 ? own : shared, subnet);
}

/** Turns the names in a machine's settings into ids. What cannot be found is among the inquiry's problems. */
export async function resolve(inquiry: Inquiry): Promise<Resolved> {
  const cards = inquiry.spec.settings.network_interfaces ?? [];
  const networks = cards.map((card, index) => findNetwork(inquiry, card, ["network_interfaces", index]));
  if (cards.length === 0) networks.push(findNetwork(inquiry));
  const [image, ...found] = await Promise.all([findImage(inquiry), ...networks]);
  return { image, networks: found };
}
