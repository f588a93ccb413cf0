// What every account of the fake is offered.
const REGION_NAMES = { nyc3: "New York 3", ams3: "Amsterdam 3", tor1: "Toronto 1", nyc2: "New York 2" };
const OPEN = ["nyc3", "ams3", "tor1"];

const size = (slug, disk, price_monthly, price_hourly, regions = OPEN) => ({
  slug,
  memory: 1024,
  vcpus: 1,
  disk,
  transfer: 1,
  price_monthly,
  price_hourly,
  regions,
  available: true,
  description: "Basic",
});

export const SIZES = [
  size("s-1vcpu-1gb", 25, 6, 0.00893),
  size("s-1vcpu-2gb", 50, 12, 0.01786),
  size("s-2vcpu-2gb", 60, 18, 0.02679),
  size("gpu-h100x1-80gb", 720, 2522.16, 3.39, ["tor1"]),
];

export const REGIONS = Object.entries(REGION_NAMES).map(([slug, name]) => ({
  name,
  slug,
  features: ["backups", "ipv6", "metadata"],
  available: OPEN.includes(slug),
  sizes: SIZES.filter(({ regions }) => regions.includes(slug)).map((one) => one.slug),
}));

const image = (id, name, slug, extra) => ({
  id,
  name,
  slug,
  distribution: "Debian",
  public: slug !== null,
  regions: OPEN,
  created_at: "2024-01-01T00:00:00Z",
  type: slug === null ? "snapshot" : "base",
  min_disk_size: 7,
  size_gigabytes: 0.4,
  description: name,
  tags: [],
  status: "available",
  ...extra,
});

export const IMAGES = [
  image(101, "12 x64", "debian-12-x64"),
  image(102, "24.04 (LTS) x64", "ubuntu-24-04-x64", { distribution: "Ubuntu" }),
  ...Array.from({ length: 210 }, (_, n) => image(200 + n, `Application ${n}`, `application-${n}`)),
  image(901, "golden", null, { regions: ["ams3"], min_disk_size: 50 }),
  image(902, "nightly", null),
  image(903, "nightly", null),
  image(904, "imported", null, { type: "custom", distribution: "Unknown OS" }),
];

export const VPCS = OPEN.map((region, n) => ({ id: `5a4981aa-9653-4bd1-bef5-00000000000${n}`, region, default: true }));
