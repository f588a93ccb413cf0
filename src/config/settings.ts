import * as z from "zod";
import { count, duration, flag, freeForm, localPath, port, secret, text, texts } from "./kinds.js";

const login = {
  ssh_host: text("The address to log in to. For saltify, the default is the machine's name.").optional(),
  ssh_port: port("The SSH port. Default: from `~/.ssh/config`, else 22.").optional(),
  ssh_username: texts("The login name, or several to try in turn. Default: the driver's.").optional(),
  key_filename: localPath("The private key to log in with. Also spelled `ssh_keyfile`.").optional(),
  key_passphrase: secret("The passphrase of an encrypted private key.").optional(),
  password: secret("The login password. Also spelled `ssh_password`.").optional(),
  ssh_agent: flag("Log in with the agent at `SSH_AUTH_SOCK`.").default(false),
  sudo: flag("Run commands through sudo. Default: true unless the login is root.").optional(),
  sudo_password: secret("The password for sudo. Default: `password`.").optional(),
  tty: flag("Accepted. A terminal is allocated whenever sudo demands one.").optional(),
  host_key_policy: z
    .enum(["accept-new", "strict", "off"])
    .describe("What to do about a host key that is not known. Default: as `~/.ssh/config` says, or `accept-new`.")
    .optional(),
  known_hosts_file: localPath("Host keys to trust, in OpenSSH's format.").optional(),
  ssh_connect_timeout: duration(
    "How long to wait for the SSH port, and for a first boot to let commands run. Default: 900 for a new machine, 30 otherwise.",
  ).optional(),
  wait_for_passwd_timeout: duration(
    "How long a new machine may refuse the login. Default: 60, or `ssh_connect_timeout` where saltern chose both the key and the login name.",
  ).optional(),
  wait_for_passwd_maxtries: count("How often a refused login is tried.").optional(),
  hard_timeout: duration("The limit for one attempt to log in. Default: 15.").optional(),
  ssh_gateway: text("A bastion to go through, as `host` or `host:port`.").optional(),
  ssh_gateway_port: port("The bastion's port.").optional(),
  ssh_gateway_username: text("The login name on the bastion.").optional(),
  ssh_gateway_private_key: localPath("The private key for the bastion.").optional(),
  ssh_gateway_password: secret("The password for the bastion.").optional(),
  ssh_gateway_command: text("Accepted. The bastion's own TCP forwarding is used in its place.").optional(),
  gateway: z
    .object({
      ssh_gateway: text("The bastion, as `host` or `host:port`."),
      ssh_gateway_port: port("Its port.").optional(),
      ssh_gateway_user: text("The login name.").optional(),
      ssh_gateway_key: localPath("The private key.").optional(),
      ssh_gateway_password: secret("The password.").optional(),
      ssh_gateway_command: text("Accepted, and not needed.").optional(),
    })
    .describe("The other spelling of the bastion's settings.")
    .optional(),
};

const sshMaster = z.object({
  host: text("The master's address."),
  port: port("Its SSH port.").optional(),
  username: text("The login name.").optional(),
  key_filename: localPath("The private key. Default: the agent, or `~/.ssh/config`.").optional(),
  key_passphrase: secret("The key's passphrase.").optional(),
  password: secret("The login password.").optional(),
  sudo: flag("Use sudo. Default: true unless the login is root.").optional(),
  sudo_password: secret("The password for sudo.").optional(),
  config_dir: text("Salt's configuration directory on the master.").default("/etc/salt"),
  host_key_policy: login.host_key_policy,
  known_hosts_file: login.known_hosts_file,
  gateway: login.gateway,
});

const apiMaster = z.object({
  url: text("salt-api's address."),
  username: text("The eauth user.").optional(),
  password: secret("That user's password.").optional(),
  eauth: text("The authentication backend.").default("pam"),
  token: secret("A salt-api token, in place of a login.").optional(),
  ca: localPath("The certificate authority to trust.").optional(),
});

const localMaster = z.object({
  config_dir: localPath("The master's configuration directory."),
  bin_dir: localPath("Where its `salt` command is, if not on PATH.").optional(),
});

const oneMaster = z.union([
  z.enum(["local", "none"]),
  z.object({ ssh: sshMaster.describe("Reach the master over SSH.") }),
  z.object({ api: apiMaster.describe("Reach the master by salt-api.") }),
  z.object({ local: localMaster.describe("A master on this machine, with its own configuration.") }),
]);

const postDeployStep = z.object({
  name: text("Shown in progress and in the result.").optional(),
  cmd: text("A shell command.").optional(),
  script: localPath("A local file to send and run.").optional(),
  call: text("A Salt function.").optional(),
  state: texts("SLS names to apply.").optional(),
  args: z.array(z.unknown()).describe("Arguments of `call` or `script`.").optional(),
  kwargs: freeForm("Keyword arguments of `call`.").optional(),
  pillar: freeForm("Pillar for `state`.").optional(),
  unless: text("Skip the step if this command succeeds.").optional(),
  onlyif: text("Skip the step unless this command succeeds.").optional(),
  timeout: duration("The limit for one attempt. Default: `script_timeout`.").optional(),
  env: z.record(z.string(), z.string()).describe("Environment variables.").optional(),
  retry: z
    .object({ attempts: count("Attempts in all.").min(1), interval: duration("The pause between them.").default(5) })
    .describe("Try again after a failure.")
    .optional(),
  export: z
    .union([
      z.string(),
      z.object({
        name: text("The name that dependants know it by."),
        secret: flag("Mask the value and never store it.").default(false),
      }),
    ])
    .describe("Offer the step's output to the machines that require this one.")
    .optional(),
});

const roots = (about: string) => z.record(z.string(), z.array(localPath("A local folder."))).describe(about);

const deploy = {
  deploy: flag("Install Salt. If false, the machine is only created.").default(true),
  script: text("The deploy script: a path, or a name in the search path.").default("bootstrap-salt"),
  salt_version: text(
    "The Salt that the default script installs: `master` for the master's own version, which is the default; `latest`; a line such as `3006`; or a release.",
  )
    .regex(/^(master|latest|\d{4}(\.\d+){0,2})$/, "master, latest, a line such as 3006, or a release such as 3006.9")
    .optional(),
  enable_service: flag(
    "Have Salt's services start at boot, and verify that they do. If false, that is left as it is.",
  ).default(true),
  script_args: text("Shell text appended to the script's command line.").optional(),
  script_env: z.record(z.string(), z.string()).describe("Environment variables for the script.").optional(),
  script_timeout: duration("The limit for the deploy script, and for each other command.").default(1800),
  bootstrap_script_url: text("Where to download `bootstrap-salt.sh`.").optional(),
  bootstrap_version: text("The release of salt-bootstrap to download, such as `v2024.12.12`.").optional(),
  bootstrap_sha256: text("The digest that `bootstrap-salt.sh` must have.").optional(),
  tmp_dir: text("Uploads go to this path, with a unique suffix.").default("/tmp/.saltcloud"),
  deploy_command: text("Replaces the script's path at the start of its command line.").optional(),
  keep_tmp: flag("Leave the uploads on the host, and pass `-K`.").default(false),
  force_minion_config: flag("Replace a minion configuration that the host has, and pass `-F`.").default(false),
  file_map: z
    .record(localPath("A local file or folder."), z.string())
    .describe("Local files or folders, and where each goes.")
    .optional(),
  preflight_cmds: texts("Commands to run before the script.").default([]),
  inline_script: texts("Commands to run once the minion is verified.").default([]),
  start_action: text("A Salt function, with arguments, to run once the minion is verified.").optional(),
  sync_after_install: text("What to sync through the master: `all`, `modules`, `states`, ...").optional(),
  display_ssh_output: flag("Show the script's output as it runs.").default(true),
  post_deploy: z.array(postDeployStep).describe("Steps to run, in order, once verified.").default([]),
  file_roots: roots("Local state folders to send to a masterless host, by environment.").optional(),
  pillar_roots: roots("Local pillar folders to send to a masterless host, by environment.").optional(),
  send_all_pillar: flag("Send a masterless host all of `pillar_roots`, other hosts' pillar too.").default(false),
};

const salt = {
  minion: freeForm("The minion's configuration.").default({}),
  grains: freeForm("Grains, laid over `minion.grains`.").default({}),
  enable_cloud_grains: flag("Add the `salt-cloud` grain.").default(true),
  minion_config_dir: text("Where the host keeps the minion's configuration.").default("/etc/salt"),
  master_finger: text("The master's fingerprint, for the minion to pin.").optional(),
  use_fqdn: flag("Add `domain` to the minion id.").default(false),
  domain: text("The domain for `use_fqdn`.").optional(),
  keysize: count("Bits of a new RSA key; at least 2048 are used.").max(16384).default(4096),
  pub_key: text("The minion's public key, as PEM text.").optional(),
  priv_key: secret("The minion's private key, as PEM text.").optional(),
  make_master: flag("Install a master.").default(false),
  make_minion: flag("Install a minion.").default(true),
  master: freeForm("The new master's configuration.").default({}),
  master_pub: text("The new master's public key, as PEM text.").optional(),
  master_pem: secret("The new master's private key, as PEM text.").optional(),
  preseed_minion_keys: z.record(z.string(), z.string()).describe("Public keys for a new master to accept.").optional(),
  master_sign_pub_file: localPath("The master's public signing key, for the minion.").optional(),
  master_access: z
    .union([oneMaster, z.array(oneMaster)])
    .describe("How saltern reaches the master, or each of several.")
    .default("local"),
  verify: z
    .enum(["ping", "connected", "pending", "local", "none"])
    .describe(
      "What must be proved of the minion. Default: `ping`; `pending` with no master access; `local` if masterless.",
    )
    .optional(),
  verify_timeout: duration("How long the minion has to prove itself.").default(120),
};

const machine = {
  requires: texts("Machines of the map that must be verified first.").default([]),
  ttl: text("How long the machine may live before `saltern reap` destroys it, such as `2h`.")
    .regex(/^(\d+(\.\d+)?[smhdw])+$/, "a number and a unit (s, m, h, d or w), such as 2h or 1d12h")
    .optional(),
  ignore_changes: texts("Settings, such as `size` or `grains.build`, whose edits are not reported or applied.").default(
    [],
  ),
  userdata: text("User data for the cloud.").optional(),
  userdata_file: localPath("A file of user data. It beats `userdata`.").optional(),
  userdata_template: text("`jinja`, or another of Salt's renderers, to render the user data.").optional(),
  wait_for_ip_timeout: duration("How long to wait for the machine to run and have an address.").default(600),
  wait_for_ip_interval: duration("The longest pause between two looks at a starting machine.").default(10),
  filter_events: z
    .record(
      z.string(),
      z.object({
        keys: texts("Fields to send.").default([]),
        use_defaults: flag("Also send the usual ones.").default(true),
      }),
    )
    .describe("Which fields the `creating`, `requesting`, `deploying` and `created` events carry.")
    .optional(),
};

/** What any machine may set, at any level. Each driver adds settings of its own. */
export const machineSettings = z.object({ ...login, ...deploy, ...salt, ...machine });

/** The same settings, under their headings in docs/settings.md. */
export const machineGroups = { "Logging in": login, Deploying: deploy, Salt: salt, "The machine": machine };

/** What only the main file and the command line may set. */
export const runSettings = z.object({
  parallel: flag("Work on machines side by side, as `-P` does.").default(false),
  pool_size: count("How many machines at once, in parallel. Default: all.").min(1).optional(),
  enable_hard_maps: flag("Allow `--hard`.").default(false),
  "query.selection": texts("The fields that `-S` shows.").default([]),
  deploy_scripts_search_path: texts("Folders of deploy scripts, relative to the configuration.").default([
    "cloud.deploy.d",
  ]),
  salt_renderer: flag("Hand a template that saltern cannot render to Salt, if it is installed.").default(true),
  project: text("Whose records these are. Default: the real path of the configuration folder.").optional(),
  state_dir: localPath("Where records, logs and generated keys are kept.").optional(),
  state_store: text("An etcd profile that keeps records, host keys and locks in place of files.").optional(),
  lock_timeout: duration("How long to wait for a machine that another run holds.").default(3600),
});

export type MachineSettings = z.output<typeof machineSettings>;
export type RunSettings = z.output<typeof runSettings>;
export type LoginSettings = Pick<MachineSettings, keyof typeof login>;
export type PostDeployStep = z.output<typeof postDeployStep>;
export type MasterAccess = z.output<typeof oneMaster>;
export type SshMasterSettings = z.output<typeof sshMaster>;
export type ApiMasterSettings = z.output<typeof apiMaster>;
export type VerifyLevel = NonNullable<MachineSettings["verify"]>;
