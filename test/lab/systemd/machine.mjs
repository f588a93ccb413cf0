// What a throw-away host gains when it boots systemd.
import { basename, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { labFolder } from "../network.mjs";

const BOOT_TIMEOUT_MS = 120_000;
const BOOT_ID = "cat /proc/sys/kernel/random/boot_id";

export const PREPARE_FOR_SYSTEMD = `sh "${join(import.meta.dirname, "prepare.sh")}"`;

// A shell forks in place of nsenter. A shutdown pauses every process, and nsenter would pause with its child, never be
// woken, and so hold up the reboot for ever.
const ENTER = `read -r pid </run/init.pid && exec nsenter -t "$pid" -a --no-fork sh -c '"$@"; exit' enter "$@"`;

/** Runs the command that follows it among systemd's processes and mounts. */
export const ENTER_SYSTEMD = ["sh", "-c", ENTER, "enter"];

/**
 * Programs that Salt's packages run: one in salt-common's preinst, while dpkg unpacks, and one before the service
 * starts, while it configures. The hold is in them and not in the packages, so that it works for real packages too.
 */
const HOLD_POINTS = { unpack: "/usr/sbin/usermod", configure: "/usr/bin/deb-systemd-invoke" };

async function until(what, check, explain) {
  for (const end = Date.now() + BOOT_TIMEOUT_MS; Date.now() < end; await sleep(100)) if (await check()) return;
  throw new Error(`Gave up waiting for ${what}.\n${(await explain?.()) ?? ""}`);
}

/** `outer` runs commands in the host that systemd boots in, and `inner` under systemd. Gives the host's new members. */
export async function bootSystemd(outer, inner) {
  const booted = async (lastBoot = "") => {
    const isUp = async () => {
      const { code, stdout } = await inner.exec(`${BOOT_ID} && systemctl -q is-active multi-user.target`);
      return code === 0 && stdout !== lastBoot;
    };
    await until("systemd to boot", isUp, async () => {
      const journal = await inner.exec("systemctl list-jobs; journalctl -n 30");
      return `${await outer.must("cat /var/log/boot.log")}${journal.stdout}${journal.stderr}`;
    });
  };
  const [boot, group] = [join(import.meta.dirname, "boot.sh"), `${basename(labFolder())}/${inner.address}`];
  await outer.must(`setsid sh "${boot}" ${group} </dev/null >/var/log/boot.log 2>&1 &`);
  await booted();
  return {
    async reboot() {
      const lastBoot = await inner.must(BOOT_ID);
      // The command may die with the host, so only the next boot tells that it worked.
      await inner.exec("systemctl start --no-block reboot.target");
      await booted(lastBoot);
    },
    startSshd: () => inner.must("systemctl start ssh"),
    stopSshd: () => inner.must("systemctl stop ssh"),
    restartSshd: () => inner.must("systemctl restart ssh"),
    async holdInstall(phase) {
      const program = HOLD_POINTS[phase];
      const wait = `touch /run/held\nwhile [ -e ${program}.hold ]; do sleep 0.1; done\nexec ${program}.real "$@"`;
      await inner.must(
        `[ -e ${program}.real ] || mv ${program} ${program}.real
cat >${program}; chmod 755 ${program}; touch ${program}.hold; rm -f /run/held`,
        `#!/bin/sh\n${wait}\n`,
      );
      return {
        reached: () => until(`dpkg to ${phase} Salt`, async () => (await inner.exec("test -e /run/held")).code === 0),
        release: () => inner.must(`rm ${program}.hold`),
      };
    },
  };
}
