"""Sends one call to the saltern command. The runner, the module and the states load this file by its path."""

from __future__ import annotations

import json
import logging
import subprocess
from collections.abc import Mapping
from typing import Any

log = logging.getLogger("salt.saltern")


def _failure(error: str) -> dict[str, Any]:
    return {"ok": False, "output": {}, "changes": {}, "comment": error, "warnings": []}


def request(opts: Mapping[str, Any], function: str, arguments: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    """Gives saltern's reply. Arguments may hold secrets, so they travel on stdin."""
    command = opts.get("saltern.command") or ["saltern"]
    # Salt adds arguments of its own, such as __pub_jid.
    given = {name: value for name, value in arguments.items() if not name.startswith("__")}
    try:
        ended = subprocess.run(
            [*command, "salt-request"],
            input=json.dumps({"function": function, "arguments": given, **more}, default=str),
            capture_output=True,
            encoding="utf-8",
            check=False,
        )
    except OSError as error:
        return _failure(f"saltern could not be started: {error}. Run `saltern salt-setup` again.")
    if not ended.stdout:
        return _failure(f"saltern ended with status {ended.returncode}: {ended.stderr[-2000:].strip()}")
    reply: dict[str, Any] = json.loads(ended.stdout)
    for warning in reply["warnings"]:
        log.warning("%s", warning)
    return reply
