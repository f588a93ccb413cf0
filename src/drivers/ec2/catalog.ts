import type { InstanceTypeInfo } from "@aws-sdk/client-ec2";
import type { Mapping } from "../kit/index.js";
import type { Region } from "./region.js";
import { setOf } from "./xml.js";

export async function images(region: Region, Owners: string[], signal: AbortSignal): Promise<Mapping> {
  const pages = await region.pages("DescribeImages", { Owners, MaxResults: 1000 }, signal);
  return Object.fromEntries(setOf(pages, "imagesSet").map((image) => [image.imageId, image]));
}

export async function locations(region: Region, signal: AbortSignal): Promise<Mapping> {
  const { Regions = [] } = await region.call("DescribeRegions", {}, signal);
  return Object.fromEntries(Regions.map(({ RegionName: name, Endpoint: endpoint }) => [name, { name, endpoint }]));
}

function size({ InstanceType, VCpuInfo, MemoryInfo, InstanceStorageInfo }: InstanceTypeInfo): Mapping {
  return {
    id: InstanceType,
    cores: `${VCpuInfo?.DefaultVCpus}`,
    disk: InstanceStorageInfo?.TotalSizeInGB ? `${InstanceStorageInfo.TotalSizeInGB} GB` : "EBS",
    ram: `${Number(((MemoryInfo?.SizeInMiB ?? 0) / 1024).toFixed(2))} GiB`,
  };
}

/** The region's instance types, by family. */
export async function sizes(region: Region, signal: AbortSignal): Promise<Mapping> {
  const pages = await region.pages("DescribeInstanceTypes", { MaxResults: 100 }, signal);
  const families: Record<string, Mapping> = {};
  for (const type of pages.flatMap((page) => page.InstanceTypes ?? [])) {
    const id = type.InstanceType ?? "";
    const family = id.replace(/\..*/, "");
    families[family] = { ...families[family], [id]: size(type) };
  }
  return families;
}
