"""Renders one file with Salt's own renderers, for saltern. It runs on Salt's Python.

The request comes as JSON on stdin, and the reply goes as JSON to stdout.
"""

from __future__ import annotations

import io
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import salt.config
import salt.fileclient
import salt.loader
import salt.template

PGP_MESSAGE = re.compile(r"-----BEGIN PGP MESSAGE-----.*?-----END PGP MESSAGE-----", re.DOTALL)


def options(request: dict[str, Any], folder: str) -> dict[str, Any]:
    opts: dict[str, Any] = salt.config.apply_master_config({"id": "saltern", **request["opts"]})
    opts.update(request["overlay"])
    # Left alone, Salt 3006 hands on a message that it could not decrypt as if it were the value.
    opts.update(cachedir=folder, file_client="local", gpg_decrypt_must_succeed=True)
    return opts


def texts_in(data: Any) -> Iterator[str]:
    if isinstance(data, str):
        yield data
    elif isinstance(data, (dict, list)):
        for item in data.values() if isinstance(data, dict) else data:
            yield from texts_in(item)


def fetch(request: dict[str, Any], folder: str) -> dict[str, Any]:
    path = salt.fileclient.get_file_client(options(request, folder)).cache_file(request["url"])
    if not path:
        return {}
    with open(path, encoding="utf-8-sig") as file:
        return {"text": file.read()}


def render(request: dict[str, Any], folder: str) -> dict[str, Any]:
    opts = options(request, folder)
    read: list[str] = []
    unset: list[str] = []
    secrets: list[str] = []

    def environ_get(key: str, *default: Any, **named: Any) -> Any:
        read.append(key)
        if not os.environ.get(key) and not default and not named:
            unset.append(key)
        return os.environ.get(key, default[0] if default else named.get("default", ""))

    renderers = salt.loader.render(opts, {"environ.get": environ_get})
    path = request["file"]
    if not os.path.isfile(path):
        path = os.path.join(folder, "template")
        with open(path, "w", encoding="utf-8") as file:
            file.write(request["source"])

    data = request["source"]
    for step in request["renderers"]:
        found = salt.template.check_render_pipe_str(
            step, renderers, opts["renderer_blacklist"], opts["renderer_whitelist"]
        )
        if not found:
            return {"error": f'The renderer "{step}" is not installed, or is not allowed'}
        function, argline = found[0]
        extra = {"context": request["variables"], **({"argline": argline} if argline else {})}
        before = list(texts_in(data))
        source = io.StringIO(data) if isinstance(data, str) else data
        result = function(source, "base", "", renderers=renderers, tmplpath=path, **extra)
        data = result.getvalue() if isinstance(result, io.StringIO) else result
        if step.startswith("gpg"):
            secrets += [function(message) for text in before for message in PGP_MESSAGE.findall(text)]
        elif step.startswith(("nacl", "aws_kms", "pass")):
            secrets += set(texts_in(data)) - set(before)

    is_text = isinstance(data, str)
    text = data if is_text else json.dumps(data, ensure_ascii=False, indent=1)
    return {"text": text, "isText": is_text, "secrets": secrets, "read": read, "unset": unset}


def main() -> None:
    request = json.load(sys.stdin)
    # What a template prints must not be taken for the reply.
    with os.fdopen(os.dup(1), "w") as out, tempfile.TemporaryDirectory(prefix="saltern-") as folder:
        os.dup2(2, 1)
        try:
            reply = (fetch if "url" in request else render)(request, folder)
        except Exception as error:  # noqa: BLE001
            lines = str(error).strip().splitlines() or [type(error).__name__]
            # After its first line, Salt's message quotes the template, which may hold secrets.
            reply = {"error": lines[-1] if lines[0].startswith("Traceback") else lines[0]}
        json.dump(reply, out)


if __name__ == "__main__":
    main()
