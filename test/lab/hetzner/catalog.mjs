// What the fake Hetzner offers every project.
export const CREATED = "2025-01-01T00:00:00Z";

export const LOCATIONS = [
  [1, "fsn1", "Falkenstein", "DE", "eu-central"],
  [2, "nbg1", "Nuremberg", "DE", "eu-central"],
  [4, "ash", "Ashburn", "US", "us-east"],
].map(([id, name, city, country, network_zone]) => {
  return { id, name, city, country, network_zone, description: city, latitude: 50, longitude: 10 };
});

export const SERVER_TYPES = [
  [22, "cx22", "x86", 2, 40, ["fsn1", "nbg1"]],
  [32, "cx32", "x86", 4, 80, ["fsn1", "nbg1"]],
  [11, "cpx11", "x86", 2, 40, ["fsn1", "nbg1", "ash"]],
  [45, "cax11", "arm", 2, 40, ["fsn1"]],
].map(([id, name, architecture, cores, disk, offered]) => ({
  ...{ id, name, architecture, cores, disk, memory: cores * 2, description: name.toUpperCase() },
  ...{ cpu_type: "shared", storage_type: "local", deprecated: false, prices: [] },
  locations: LOCATIONS.filter((one) => offered.includes(one.name)).map(({ id, name }) => {
    return { id, name, deprecation: null };
  }),
}));

export const IMAGES = [
  [101, "debian-12", "x86", 5],
  [102, "debian-12", "arm", 5],
  [103, "ubuntu-24.04", "x86", 5],
  [104, null, "x86", 80, "golden"],
].map(([id, name, architecture, disk_size, description = name]) => ({
  ...{ id, name, architecture, disk_size, description, type: name ? "system" : "snapshot", status: "available" },
  ...{ os_flavor: "debian", os_version: null, created: CREATED, labels: {}, protection: { delete: false } },
  ...{ bound_to: null, created_from: null, deleted: null, deprecated: null, image_size: null },
}));
