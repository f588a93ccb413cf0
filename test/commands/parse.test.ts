import { readFileSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { chooseCommand } from "../../src/commands/choose.js";
import { overridesOf, splitArguments, splitLists } from "../../src/commands/command.js";
import { FLAGS } from "../../src/commands/flags.js";
import { parseCommandLine } from "../../src/commands/parse.js";

const parse = (line) => parseCommandLine(typeof line === "string" ? line.split(" ") : line);
const choose = (line, saved = {}) => chooseCommand(parse(line), saved);
const spelled = ([name, { short, aliases = [], takes = [] }]) =>
  [...(short ? [`-${short}`] : []), ...[name, ...aliases].map((each) => `--${each}`), takes.length].join(" ");

// Each flag's spellings, and how many values it takes.
const SALT_CLOUD = `-p --profile 1, -m --map 1, -d --destroy 0, -a --action 1, -f --function 2, -b --bootstrap 1,
  -u --update-bootstrap 0, -Q --query 0, -F --full-query 0, -S --select-query 0, --list-providers 0, --list-profiles 1,
  --list-locations 1, --list-images 1, --list-sizes 1, -L --location 1, -y --assume-yes 0, -P --parallel 0, -H --hard 0,
  --no-deploy 0, --script-args 1, -k --keep-tmp 0, --show-deploy-args 0, --out --output 1, --out-indent --output-indent 1,
  --out-file --output-file 1, --out-file-append --output-file-append 0, --no-color --no-colour 0,
  --force-color --force-colour 0, -l --log-level 1, --log-file 1, --log-file-level 1, -c --config-dir 1, --saltfile 1,
  --hard-crash 0, -h --help 0, --version 0, -V --versions-report 0, --state-output --state_output 1,
  --state-verbose --state_verbose 1, --set-password 2`.split(/,\s+/);
const ADDED = `--provider 1, --roster 1, --exclude 1, --fleet 1, --explain 0, --dry-run 0, --detailed-exitcode 0,
  --pool-size 1, --batch 1, --on-error 1, --replace-key 0, --etcd-profile 1, --ttl 1, --recurse 0, --count 1,
  --events 1, --junit 1, --format 1, --failed 0, --machine 1, --older-than 1`.split(/,\s+/);

describe("the flags", () => {
  test("are salt-cloud's and the documented additions", () => {
    const flags = Object.entries(FLAGS);
    expect(
      flags
        .filter(([, flag]) => !flag.added)
        .map(spelled)
        .sort(),
    ).toEqual([...SALT_CLOUD].sort());
    expect(
      flags
        .filter(([, flag]) => flag.added)
        .map(spelled)
        .sort(),
    ).toEqual([...ADDED].sort());
  });

  test("are all in the manual", () => {
    const manual = readFileSync("docs/cli.md", "utf8");
    expect(Object.keys(FLAGS).filter((name) => !new RegExp(`\`--${name}[\` ]`).test(manual))).toEqual([]);
  });

  test("keep the meaning of every prefix that was unique in salt-cloud", () => {
    const names = SALT_CLOUD.flatMap((flag) => flag.match(/--\S+/g));
    for (const name of names) {
      for (let length = 3; length < name.length; length++) {
        const prefix = name.slice(0, length);
        if (names.filter((other) => other.startsWith(prefix)).length > 1) continue;
        expect(parse([prefix, "1", "2"]), prefix).toEqual(parse([name, "1", "2"]));
      }
    }
  });
});

describe("the grammar", () => {
  test.each(["uname -a", "ls -la", "df -h", "python3 --version", "make --junit x", "ls -- -l"])(
    "says that ssh's command %s belongs after --, and takes none of its flags",
    (command) => {
      const { flags, problems } = parse(`ssh web1 ${command}`);
      const told = { message: "The command must come after --.", fix: "Write: saltern ssh NAME -- COMMAND" };
      expect([flags, problems]).toEqual([{}, [{ code: "bad-usage", ...told }]]);
      expect(choose(`ssh web1 -- ${command}`).words).toEqual(["web1", ...command.split(" ")]);
      expect(choose("-d ssh web1 web2").words).toEqual(["ssh", "web1", "web2"]);
    },
  );

  test.each([
    ["-Pym f a", { parallel: true, "assume-yes": true, map: "f" }, ["a"]],
    ["-ypweb a", { "assume-yes": true, profile: "web" }, ["a"]],
    ["a --profile=x=y b -k c", { profile: "x=y", "keep-tmp": true }, ["a", "b", "c"]],
    ["--out-indent -1 --output json", { "out-indent": -1, out: "json" }, []],
    ["-p 007 1e3 0x10 3006.10 -1 true", { profile: "007" }, ["1e3", "0x10", "3006.10", "-1", "true"]],
    ["-y false", { "assume-yes": true }, ["false"]],
    ["-f show ec2 a=1", { function: ["show", "ec2"] }, ["a=1"]],
    ["-d -- -y --dry-run", { destroy: true }, ["-y", "--dry-run"]],
    ["--exclude a,b --exclude c --prov x --dry", { exclude: ["a,b", "c"], provider: "x", "dry-run": true }, []],
    [["--script-args", "-X stable", "a"], { "script-args": "-X stable" }, ["a"]],
    [["--script-args", "-P"], { "script-args": "-P" }, []],
    [["--script-args", "--log-level=debug"], { "script-args": "--log-level=debug" }, []],
    [["--script-args", "--count=3 -X"], { "script-args": "--count=3 -X" }, []],
    [["--script-args="], { "script-args": "" }, []],
  ])("reads %s", (line, flags, words) => {
    const parsed = parse(line);
    expect([parsed.flags, parsed.words, parsed.problems]).toEqual([flags, words, []]);
  });

  test.each([
    ["--dryrun", "Did you mean --dry-run?"],
    ["-dry-run", "Did you mean --dry-run?"],
    ["\u2013dry-run", "typographic dash"],
    ["-yZ", "no flag -Z"],
    ["--constructor", "no flag --constructor"],
    ["--list-p", "--list-providers, --list-profiles"],
    ["--dry-run=false", "takes no value"],
    ["-p", "needs PROFILE"],
    ["--provider=", "needs PROVIDER"],
    ["-f show", "needs FUNCTION and PROVIDER"],
    ["--script-args --dry-run", "--dry-run is a flag"],
    ["--script-args --dry", "--dry is a flag"],
    ["--script-args --exclude=db", "--exclude is a flag"],
    ["--on-error stop", "rollback, keep, destroy"],
    ["--batch 0", "from 1 up"],
    ["--out-indent two", "whole number"],
  ])("refuses %s", (line, message) => {
    expect(parse(line).problems.map((each) => `${each.message} ${each.fix}`)).toEqual([
      expect.stringContaining(message),
    ]);
  });

  test("only the settings flags that were given become overrides", () => {
    expect(overridesOf(parse("-p web a").flags)).toEqual({});
    expect(overridesOf(parse("--no-deploy -kP -L eu --script-args=-X --pool-size 3").flags)).toEqual({
      deploy: false,
      keep_tmp: true,
      parallel: true,
      location: "eu",
      script_args: "-X",
      pool_size: 3,
    });
  });

  test("lists split at commas outside brackets, and arguments at their first equals sign", () => {
    expect(splitLists(["a, web[1,2],", "b"])).toEqual(["a", "web[1,2]", "b"]);
    expect(splitArguments(["web1", "n=007", "q=a=b", "e="])).toEqual({
      names: ["web1"],
      args: { n: "007", q: "a=b", e: "" },
    });
  });
});

describe("choosing the command", () => {
  test.each([
    ["-Q -u", "-u/--update-bootstrap"],
    ["-d -Q a", "-Q/--query"],
    ["-d --list-sizes all", "--list-sizes"],
    ["-a stop -d a", "-d/--destroy"],
    ["-f x y -a stop a", "-a/--action"],
    ["-m f -p web a", "-p/--profile"],
    ["-m f -p web", "-m/--map"],
    ["-b host -m f", "-m/--map"],
    ["--roster r", "--roster"],
    ["-c dir verify web1", "saltern verify"],
    ["verify -m f", "saltern verify"],
    ["call * test.ping --roster r -p web", "saltern call"],
    ["-m f verify", "-m/--map"],
    ["verify -p web", "-p/--profile"],
    ["jobs -d", "-d/--destroy"],
  ])("%s runs %s", (line, label) => {
    expect(choose(line).label).toBe(label);
  });

  test("a mode that loses to another is named in a warning", () => {
    expect(choose("-d -Q a").warnings).toMatchObject([{ message: "-d/--destroy does not go with -Q/--query." }]);
  });

  test.each(["-u", "-Q", "-f delete_keypair ec2", "call * cmd.run ls", "verify", "jobs", "demo", "etcd rm /a"])(
    "%s never ignores a dry run, typed or from the Saltfile",
    (line) => {
      for (const flag of ["dry-run", "detailed-exitcode"]) {
        expect(() => choose(`${line} --${flag}`)).toThrow(`--${flag} does not go with`);
        expect(() => choose(line, { [flag]: true })).toThrow(`--${flag}, set in the Saltfile,`);
      }
    },
  );

  test("reap does not destroy what the Saltfile excludes, though a listing may show it", () => {
    expect(() => choose("reap", { exclude: ["db"] })).toThrow("--exclude, set in the Saltfile,");
    expect(choose("jobs", { exclude: ["db"] }).flags).toEqual({});
  });

  test.each([
    "-d a --explain",
    "-d a --fleet x",
    "reap --exclude a",
    "-m f --batch 2",
    "-Q -F",
    "-m f --roster r",
    "x",
  ])("%s is refused", (line) => {
    expect(() => choose(line)).toThrow(expect.objectContaining({ name: "ConfigError" }));
  });

  test("the command line beats the Saltfile, in its mode too", () => {
    const saved = { destroy: true, map: "all.map", out: "yaml", "assume-yes": true, fleet: "a", hard: true };
    expect(choose("-p web a --out json", saved).flags).toEqual({
      profile: "web",
      out: "json",
      "assume-yes": true,
      fleet: "a",
    });
    expect(choose("-d web1", saved).flags.map).toBeUndefined();
    expect(choose("-Q", saved).flags.map).toBe("all.map");
    expect(choose("web1", { map: "all.map" })).toMatchObject({ flags: { map: "all.map" }, words: ["web1"] });
  });
});
