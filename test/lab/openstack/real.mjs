// Debian's Keystone, Glance, Placement, Neutron, Cinder and Nova on loopback. Their hypervisor and disks are fakes.
import { setTimeout as pause } from "node:timers/promises";
import { startTree } from "../debian-tree.mjs";
import { reserveSubnet } from "../network.mjs";
import { clientFor } from "./client.mjs";
import { openstackTree } from "./tree.mjs";

const PASSWORD = "lab-admin-password";
const at = (port, path = "") => `http://127.0.0.1:${port}${path}`;
const AUTH_URL = at(5000, "/v3");
const AUTH = { auth_url: AUTH_URL, username: "demo", password: "lab-demo-password", project_name: "demo" };
const SERVICES = {
  image: at(9292),
  placement: at(8778),
  network: at(9696),
  compute: at(8774, "/v2.1"),
  volumev3: at(8776, "/v3/%(project_id)s"),
};

const LOGIN = `auth_type=password\nauth_url=${AUTH_URL}\nusername=admin\npassword=${PASSWORD}\nproject_name=admin
user_domain_id=default\nproject_domain_id=default\nregion_name=RegionOne`;
const database = (name) => `connection=mysql+pymysql://root@127.0.0.1/${name}`;
const common = (name, defaults = "") => `[DEFAULT]
host=lab\nstate_path=/tmp\ntransport_url=rabbit://guest:guest@127.0.0.1/\nrpc_response_timeout=600\n${defaults}
[database]\n${database(name)}
[oslo_concurrency]\nlock_path=/tmp
[oslo_messaging_rabbit]\nheartbeat_timeout_threshold=0
[keystone_authtoken]\n${LOGIN}\ninterface=public\nservice_token_roles=admin\nmemcached_servers=127.0.0.1:11211\n`;

const FILES = {
  "/etc/keystone/keystone.conf": `[database]\n${database("keystone")}\n[identity]\npassword_hash_rounds=4
[token]\nexpiration=14400\n[cache]\nenabled=true\nbackend=dogpile.cache.memcached\n`,
  "/etc/glance/glance-api.conf": `${common("glance", "bind_host=127.0.0.1\nworkers=1")}
[paste_deploy]\nflavor=keystone\n[glance_store]\nfilesystem_store_datadir=/tmp/images\n`,
  "/etc/placement/placement.conf": `${common("placement")}[placement_database]\n${database("placement")}\n`,
  "/etc/neutron/neutron.conf": `${common(
    "neutron",
    "bind_host=127.0.0.1\npagination_max_limit=2\ncore_plugin=ml2\nservice_plugins=router\napi_workers=1\nrpc_workers=0\nagent_down_time=999999",
  )}[nova]\n${LOGIN}\n[ml2]\ntype_drivers=local\ntenant_network_types=local\nmechanism_drivers=openvswitch\n`,
  "/etc/cinder/cinder.conf": `${common(
    "cinder",
    "osapi_volume_listen=127.0.0.1\nosapi_volume_workers=1\nenabled_backends=fake\nservice_down_time=9999\nverify_glance_signatures=disabled",
  )}[fake]\nvolume_driver=cinder.tests.fake_driver.FakeLoggingVolumeDriver\ntarget_helper=fake\n[nova]\n${LOGIN}\n`,
  "/etc/nova/nova.conf": `${common(
    "nova",
    `my_ip=127.0.0.1\ncompute_driver=fake.FakeDriver\nvif_plugging_is_fatal=false\nenabled_apis=osapi_compute
osapi_compute_listen=127.0.0.1\nosapi_compute_workers=1\nservice_down_time=9999\ninstances_path=/tmp`,
  )}[api]\nmax_limit=2\n[quota]\ncores=-1\ninstances=-1\n[api_database]\n${database("nova_api")}\n[conductor]\nworkers=1\n[scheduler]\nworkers=1
[placement]\n${LOGIN}\n[neutron]\n${LOGIN}\n[service_user]\nsend_service_user_token=true\n${LOGIN}\n[vnc]\nenabled=false\n`,
};

const BASE = `start() { "$@" >"/var/log/$1.log" 2>&1 </dev/null & }
echo "127.0.0.1 localhost $(cat /proc/sys/kernel/hostname)" >/etc/hosts
for name in glance neutron nova cinder; do cp /usr/share/$name-common/*paste.ini /etc/$name/; done
mkdir -p /run/mysqld /dev/mapper; chown mysql /run/mysqld
start mariadbd --user=mysql --skip-grant-tables --innodb-flush-log-at-trx-commit=0
start memcached -u nobody -l 127.0.0.1
start rabbitmq-server
until mariadb -e 'select 1' >/dev/null 2>&1; do sleep 1; done
for name in keystone glance placement neutron cinder nova nova_api nova_cell0; do
  mariadb -e "create database $name character set utf8 collate utf8_general_ci"
done
keystone-manage db_sync
for keys in fernet credential; do keystone-manage \${keys}_setup --keystone-user root --keystone-group root; done
keystone-manage bootstrap --bootstrap-password ${PASSWORD} --bootstrap-region-id RegionOne --bootstrap-public-url ${AUTH_URL}
start keystone-wsgi-public --host 127.0.0.1 --port 5000
glance-manage db_sync; placement-manage db sync; cinder-manage db sync
neutron-db-manage --config-file /etc/neutron/neutron.conf upgrade head
nova-manage api_db sync; nova-manage cell_v2 map_cell0; nova-manage cell_v2 create_cell; nova-manage db sync
# A port is bound only on a host that has an agent.
mariadb neutron -e "insert into agents (id, agent_type, \\\`binary\\\`, topic, host, admin_state_up, created_at, started_at,
  heartbeat_timestamp, configurations) values (uuid(), 'Open vSwitch agent', 'none', 'none', 'lab', 1, now(), now(), now(), '{}')"`;

const start = (...commands) =>
  commands.map((one) => `${one} >/var/log/${one.split(" ")[0]}.log 2>&1 </dev/null &\n`).join("");

async function eventually(work) {
  for (let tries = 600; ; tries -= 1) {
    try {
      return await work();
    } catch (error) {
      if (tries === 0) throw error;
      await pause(3000);
    }
  }
}

/** The same things as the fake has. The external network is on the lab's bridge, so a host can wait at a floating address. */
async function furnish(admin, member) {
  const add = async (call, kind, fields) =>
    (await call("network", "POST", `/v2.0/${kind}s`, { [kind]: fields }))[kind].id;
  async function network(call, name, cidr, more = {}) {
    const network_id = await add(call, "network", { name, ...more });
    return { network_id, subnet_id: await add(call, "subnet", { name, network_id, cidr, ip_version: 4 }) };
  }
  const { network_id } = await network(admin, "public", reserveSubnet().cidr, { "router:external": true });
  const { subnet_id } = await network(member, "private", "192.168.50.0/24");
  await network(member, "isolated", "192.168.60.0/24");
  const router = await add(member, "router", { external_gateway_info: { network_id } });
  await member("network", "PUT", `/v2.0/routers/${router}/add_router_interface`, { subnet_id });
  await member("network", "POST", "/v2.0/security-groups", { security_group: { name: "ssh" } });
  for (const [name, vcpus] of Object.entries({ small: 1, large: 2, huge: 100_000 })) {
    await admin("compute", "POST", "/flavors", { flavor: { name, vcpus, ram: 64, disk: 1 } });
  }
  const image = await member("image", "POST", "/v2/images", {
    name: "debian-12",
    disk_format: "raw",
    container_format: "bare",
  });
  await member("image", "PUT", `/v2/images/${image.id}/file`, Buffer.alloc(4096));
}

async function register() {
  const admin = await eventually(() => clientFor(AUTH_URL, "admin", PASSWORD));
  const add = async (kind, fields) => (await admin("identity", "POST", `/${kind}s`, { [kind]: fields }))[kind].id;
  for (const [type, url] of Object.entries(SERVICES)) {
    const service_id = await add("service", { type, name: type });
    await add("endpoint", { service_id, url, interface: "public", region_id: "RegionOne" });
  }
  const project = await add("project", { name: "demo" });
  const user = await add("user", { name: "demo", password: AUTH.password });
  const { roles } = await admin("identity", "GET", "/roles?name=member");
  await admin("identity", "PUT", `/projects/${project}/users/${user}/roles/${roles[0].id}`);
}

async function startServices(tree, { admin, member }) {
  const neutron = "neutron-server --config-file /etc/neutron/neutron.conf";
  await tree.must(start("glance-api", "placement-api --host 127.0.0.1 --port 8778", neutron));
  await eventually(() => admin("placement", "GET", "/resource_providers"));
  await tree.must(
    start("nova-api", "nova-conductor", "nova-compute", "cinder-api", "cinder-scheduler", "cinder-volume"),
  );
  await eventually(async () => {
    const { resource_providers: found } = await admin("placement", "GET", "/resource_providers");
    if (!found[0]?.generation) throw new Error("nova-compute has reported no inventory.");
  });
  await tree.must(`nova-manage cell_v2 discover_hosts\n${start("nova-scheduler")}`);
  const lists = { compute: "/servers", network: "/v2.0/networks", image: "/v2/images", volumev3: "/volumes" };
  for (const [service, path] of Object.entries(lists)) await eventually(() => member(service, "GET", path));
}

async function connect() {
  const admin = await clientFor(AUTH_URL, "admin", PASSWORD);
  const member = await clientFor(AUTH_URL, "demo", AUTH.password);
  const auth = { ...AUTH, user_domain_name: "Default", project_domain_name: "Default" };
  return { admin, member, provider: { driver: "openstack", region_name: "RegionOne", auth } };
}

/** Takes some minutes. `admin` and `member` make calls; `provider` logs in as the member of the project `demo`. */
export async function startRealOpenStack() {
  const tree = await startTree(openstackTree);
  for (const [path, text] of Object.entries(FILES)) await tree.write(path, text);
  await tree.must(BASE);
  await register();
  const cloud = await connect();
  await startServices(tree, cloud);
  await furnish(cloud.admin, cloud.member);
  return { ...tree, ...cloud };
}
