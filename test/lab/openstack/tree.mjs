// Debian's OpenStack. `node test/lab/openstack/tree.mjs` installs it.
import { debianTree } from "../debian-tree.mjs";

const PROJECTS = ["keystone", "glance", "placement", "neutron", "nova", "cinder"];
// These hold the programs and their settings. They are only unpacked, since installing them would set up a cloud.
const UNPACKED = [
  "keystone glance-common glance-api placement-common neutron-common neutron-server",
  "nova-common nova-api nova-conductor nova-scheduler nova-compute cinder-common cinder-api cinder-scheduler cinder-volume",
].join(" ");

export const openstackTree = debianTree("openstack", {
  packages: [
    ...PROJECTS.map((project) => `python3-${project}`),
    ...["mariadb-server", "rabbitmq-server", "memcached", "python3-pymysql", "python3-memcache"],
  ],
  customize: `cd /tmp; apt-get download ${UNPACKED}
for deb in *.deb; do dpkg-deb --fsys-tarfile "$deb" | tar -x --keep-directory-symlink -C /; done`,
});

if (process.argv[1] === import.meta.filename) openstackTree.install();
