"""Reads a list of [outputter, indent, colour, data] and prints what Salt writes for each."""
import importlib
import json
import sys

import salt.config

MODULES = {"json": "json_out", "yaml": "yaml_out", "pprint": "pprint_out"}


def show(name, indent, colour, data):
    module = importlib.import_module("salt.output." + MODULES.get(name, name))
    module.__opts__ = {"color": colour, "strip_colors": True}
    if name == "highstate":
        module.__opts__ = dict(salt.config.minion_config(None), color=colour)
    if indent is not None:
        module.__opts__["output_indent"] = indent
    return module.output(data).rstrip()


json.dump([show(*case) for case in json.load(sys.stdin)], sys.stdout)
