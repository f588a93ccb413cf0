"""Calls the extension as Salt's loader would, with no Salt. Reads {opts, pillar, calls}, and prints each result."""

import json
import pathlib
import runpy
import subprocess
import sys
import types

job = json.load(sys.stdin)


class CommandExecutionError(Exception):
    def __init__(self, message, info=None):
        super().__init__(message)


sys.modules["salt"] = types.ModuleType("salt")
sys.modules["salt.exceptions"] = types.SimpleNamespace(CommandExecutionError=CommandExecutionError)


def call(kind, function, arguments, opts=None):
    context = {}
    given = {
        "__opts__": {**job["opts"], **(opts or {})},
        "__pillar__": job["pillar"],
        "__context__": context,
        "__salt__": {"cmd.retcode": lambda command, **_: subprocess.call(command, shell=True)},
    }
    file = pathlib.Path(__file__).parents[2] / "python/extension" / kind / "cloud.py"
    module = runpy.run_path(str(file), given)
    try:
        return {"return": module.get(f"{function}_", module.get(function))(**arguments), **context}
    except CommandExecutionError as error:
        return {"raised": str(error)}


json.dump([call(*one) for one in job["calls"]], sys.stdout)
