"""Runs as Salt's Python would (`-I -u -c PROGRAM FILE`), with a `salt.client` that talks to the stand-in master."""
import json
import re
import socket
import sys
import types


class Client:
    def __init__(self, config_file):
        self.options = dict(re.findall(r"^(\w+): (.*)$", open(config_file).read(), re.M))

    def run_job(self, tgt, fun, tgt_type, jid, timeout):
        key = open(self.options["root_dir"] + "/var/cache/salt/master/.root_key").read()
        job = {"tgt": tgt, "tgt_type": tgt_type, "fun": fun, "arg": [], "jid": jid}
        with socket.create_connection((self.options["interface"], int(self.options["ret_port"])), timeout) as master:
            master.sendall(json.dumps({"cmd": "publish", "key": key, "job": job}).encode() + b"\n")
            reply = json.loads(master.makefile().readline())
        if reply["minions"]:
            return reply
        print("No minions matched the target. No command was sent, no jid was assigned.")
        return {}


salt = sys.modules["salt"] = types.ModuleType("salt")
salt.client = sys.modules["salt.client"] = types.SimpleNamespace(get_local_client=Client)
program, config_file = sys.argv[-2:]
sys.argv = ["-c", config_file]
exec(program, {})
