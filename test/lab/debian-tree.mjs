// Debian systems in folders of their own, for servers that are too large or too intrusive to install on this machine.
import { execFileSync, spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, mkdirSync, mkdtempSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { succeed } from "./capture.mjs";
import { labFolder } from "./network.mjs";
import { CHECKOUT, provide } from "./servers.mjs";

const ENV = { PATH: "/usr/sbin:/usr/bin:/sbin:/bin", HOME: "/root", LANG: "C.UTF-8" };

/**
 * A Debian 12 system with `packages`, in which the shell text `customize` has been run.
 * `install()` needs root and the network, so it comes before the lab's namespace is entered.
 */
export function debianTree(name, { packages, customize = "true" }) {
  const digest = createHash("sha256").update(`${packages}${customize}`).digest("hex").slice(0, 8);
  const root = join(CHECKOUT, ".tools", `${name}-${digest}`);
  function install() {
    if (existsSync(root)) return;
    provide(["mmdebstrap"]);
    const partial = `${root}.partial`;
    rmSync(partial, { recursive: true, force: true });
    mkdirSync(partial, { recursive: true });
    const options = ["--variant=apt", "--dpkgopt=force-unsafe-io", `--include=${packages}`];
    const hook = '--customize-hook=chroot "$1" sh -ec "$CUSTOMIZE"';
    // In a mount namespace, so that an interrupted run leaves nothing mounted in the folder.
    execFileSync("unshare", ["--mount", "mmdebstrap", ...options, hook, "bookworm", partial], {
      env: { ...process.env, CUSTOMIZE: customize },
      stdio: ["ignore", 2, 2],
    });
    renameSync(partial, root);
  }
  return { root, install };
}

const INIT = `mount -t tmpfs tmpfs "$2"
cd "$2"
mkdir upper work root
mount -t overlay overlay -o "lowerdir=$1,upperdir=upper,workdir=work" root
mount -t proc proc root/proc
mount --rbind /sys root/sys
mount -t tmpfs -o mode=755 tmpfs root/dev
mkdir -m 1777 root/dev/shm root/dev/pts root/dev/net
cp -a /dev/null /dev/zero /dev/full /dev/random /dev/urandom /dev/tty root/dev/
mknod -m 666 root/dev/net/tun c 10 200
mount -t devpts -o newinstance,ptmxmode=666,gid=5 devpts root/dev/pts
ln -s pts/ptmx /proc/self/fd root/dev/
ln -s fd/0 root/dev/stdin
cp -n "$(command -v umount)" root/usr/bin/ || true
cd root
pivot_root . mnt
umount -l /mnt
echo ready
cat >/dev/null`;

/** Runs a tree on the lab's own network, with processes of its own. What is written to it is lost at `stop()`. */
export async function startTree({ root }) {
  if (!existsSync(root)) throw new Error(`${root} is not installed. npm run test:real does that first.`);
  const scratch = mkdtempSync(join(labFolder(), "tree-"));
  const init = spawn(
    "unshare",
    ["--mount", "--pid", "--fork", "--kill-child", "sh", "-ec", INIT, "sh", root, scratch],
    {
      env: ENV,
      stdio: ["pipe", "pipe", "inherit"],
    },
  );
  const ended = once(init, "exit");
  const started = await Promise.race([once(init.stdout, "data").then(() => true), ended.then(() => false)]);
  if (!started) throw new Error(`${root} did not start; the reason is on stderr.`);
  const enter = ["-t", `${init.pid}`, "-m", `--pid=/proc/${init.pid}/ns/pid_for_children`];
  const must = (script, input) => succeed("nsenter", [...enter, "sh", "-ec", script], { env: ENV, input });
  return {
    /** Its files, as this machine sees them. */
    root: `/proc/${init.pid}/root`,
    must,
    write: (path, content) => must(`mkdir -p "$(dirname '${path}')"; cat >'${path}'`, content),
    async stop() {
      init.stdin.destroy();
      await ended;
    },
  };
}
