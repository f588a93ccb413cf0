"""Create, list and destroy machines with saltern, under the names of Salt's own cloud module."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

from salt.exceptions import CommandExecutionError

__opts__: dict[str, Any]
__pillar__: dict[str, Any]

__func_alias__ = {"profile_": "profile"}

_request = runpy.run_path(str(Path(__file__).parents[1] / "client.py"))["request"]


def _call(function: str, arguments: dict[str, Any]) -> Any:
    reply = _request(__opts__, function, arguments, pillar=__pillar__.get("cloud"))
    if not reply["ok"]:
        raise CommandExecutionError(reply["comment"], info=reply["output"])
    return reply["output"]


def list_sizes(provider: str = "all") -> Any:
    """List the sizes that a provider offers."""
    return _call("list_sizes", {"provider": provider})


def list_images(provider: str = "all") -> Any:
    """List the images that a provider offers."""
    return _call("list_images", {"provider": provider})


def list_locations(provider: str = "all") -> Any:
    """List the locations that a provider offers."""
    return _call("list_locations", {"provider": provider})


def query(query_type: str = "list_nodes") -> Any:
    """List the machines of all providers."""
    return _call("query", {"query_type": query_type})


def full_query(query_type: str = "list_nodes_full") -> Any:
    """List the machines of all providers, with every field."""
    return query(query_type)


def select_query(query_type: str = "list_nodes_select") -> Any:
    """List the machines of all providers, with the fields of query.selection."""
    return query(query_type)


def has_instance(name: str, provider: str | None = None) -> bool:
    """Whether a machine of this name exists. It fails if a provider cannot be asked."""
    return get_instance(name, provider) is not None


def get_instance(name: str, provider: str | None = None) -> Any:
    """Every field of a machine, or None if there is none of this name."""
    return _call("get_instance", {"name": name, "provider": provider})


def profile_(profile: str, names: Any, vm_overrides: Any = None, opts: Any = None, **kwargs: Any) -> Any:
    """Make verified minions from a profile: salt-call cloud.profile web web1"""
    return _call("profile", {"profile": profile, "names": names, "vm_overrides": vm_overrides, "opts": opts, **kwargs})


def map_run(path: str | None = None, **kwargs: Any) -> Any:
    """Apply a map, given by its path, as map_data, or as map_pillar."""
    return _call("map_run", {"path": path, **kwargs})


def create(provider: str, names: Any, opts: Any = None, **kwargs: Any) -> Any:
    """Make verified minions with no profile: salt-call cloud.create aws web1 image=ami-1234 size=t3.micro"""
    return _call("create", {"provider": provider, "names": names, "opts": opts, **kwargs})


def destroy(names: Any, test: Any = None) -> Any:
    """Destroy machines, and remove their keys: salt-call cloud.destroy web1"""
    return _call("destroy", {"names": names, "test": test})


def action(
    fun: str | None = None,
    cloudmap: str | None = None,
    names: Any = None,
    provider: str | None = None,
    instance: str | None = None,
    **kwargs: Any,
) -> Any:
    """Run an action on machines, or a provider's function: salt-call cloud.action reboot instance=web1"""
    target = {"cloudmap": cloudmap, "names": names, "provider": provider, "instance": instance}
    return _call("action", {"fun": fun, **target, **kwargs})


def _unsupported(*args: Any, **kwargs: Any) -> Any:
    """Not supported by saltern."""
    return _call("unsupported", {})


volume_list = volume_create = volume_delete = volume_attach = volume_detach = _unsupported
network_list = network_create = virtual_interface_list = virtual_interface_create = _unsupported
