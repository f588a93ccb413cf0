"""Keep machines present or absent with saltern, under the names of Salt's own cloud states."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

__opts__: dict[str, Any]
__pillar__: dict[str, Any]
__salt__: dict[str, Any]

_request = runpy.run_path(str(Path(__file__).parents[1] / "client.py"))["request"]


def _holds(condition: Any) -> bool | None:
    """None for no condition, and for the lists and functions that Salt checks before it calls a state."""
    if isinstance(condition, str):
        return bool(__salt__["cmd.retcode"](condition, python_shell=True, ignore_retcode=True) == 0)
    return condition if isinstance(condition, bool) else None


def _apply(function: str, name: str, onlyif: Any, unless: Any, arguments: dict[str, Any]) -> dict[str, Any]:
    if _holds(onlyif) is False:
        return {"name": name, "result": True, "changes": {}, "comment": "onlyif condition is false"}
    if _holds(unless):
        return {"name": name, "result": True, "changes": {}, "comment": "unless condition is true"}
    test = bool(__opts__.get("test"))
    reply = _request(__opts__, function, {**arguments, "names": [name]}, test=test, pillar=__pillar__.get("cloud"))
    result = None if reply["ok"] and test and reply["changes"] else reply["ok"]
    warnings = {"warnings": reply["warnings"]} if reply["warnings"] else {}
    return {"name": name, "result": result, "changes": reply["changes"], "comment": reply["comment"], **warnings}


def present(
    name: str, cloud_provider: str, onlyif: Any = None, unless: Any = None, opts: Any = None, **kwargs: Any
) -> dict[str, Any]:
    """The machine exists under this provider, and its minion is verified. Other arguments are its settings."""
    return _apply("create", name, onlyif, unless, {**kwargs, "provider": cloud_provider, "opts": opts})


def profile(
    name: str, profile: str, onlyif: Any = None, unless: Any = None, opts: Any = None, **kwargs: Any
) -> dict[str, Any]:
    """The machine exists, and its minion is verified. Other arguments are laid over the profile."""
    overrides = {**(kwargs.pop("vm_overrides", None) or {}), **kwargs}
    return _apply("profile", name, onlyif, unless, {"profile": profile, "vm_overrides": overrides, "opts": opts})


def absent(name: str, onlyif: Any = None, unless: Any = None) -> dict[str, Any]:
    """No machine of this name exists."""
    return _apply("absent", name, onlyif, unless, {})


def _unsupported(name: str, **kwargs: Any) -> dict[str, Any]:
    """Not supported by saltern."""
    return _apply("unsupported", name, None, None, {})


volume_present = volume_absent = volume_attached = volume_detached = _unsupported
