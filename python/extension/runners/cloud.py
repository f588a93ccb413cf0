"""Create, list and destroy machines with saltern, under the names of Salt's own cloud runner."""

from __future__ import annotations

import runpy
from pathlib import Path
from typing import Any

__opts__: dict[str, Any]
__context__: dict[str, Any]

_request = runpy.run_path(str(Path(__file__).parents[1] / "client.py"))["request"]


def _call(function: str, arguments: dict[str, Any]) -> Any:
    reply = _request(__opts__, function, arguments)
    # The job's success goes by the context, an orchestration by Error, and salt-run's exit code by the key retcode.
    __context__["retcode"] = 0 if reply["ok"] else 1
    return reply["output"] if reply["ok"] else {**reply["output"], "Error": reply["comment"], "retcode": 1}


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


def profile(prof: str | None = None, instances: Any = None, opts: Any = None, **kwargs: Any) -> Any:
    """Make verified minions from a profile: salt-run cloud.profile web web1,web2"""
    return _call("profile", {"profile": prof, "names": instances, "opts": opts, **kwargs})


def map_run(path: str | None = None, opts: Any = None, **kwargs: Any) -> Any:
    """Apply a map: salt-run cloud.map_run salt://maps/fleet.map"""
    return _call("map_run", {"path": path, "opts": opts, **kwargs})


def create(provider: str, instances: Any, opts: Any = None, **kwargs: Any) -> Any:
    """Make verified minions with no profile: salt-run cloud.create aws web1 image=ami-1234 size=t3.micro"""
    return _call("create", {"provider": provider, "names": instances, "opts": opts, **kwargs})


def destroy(instances: Any, opts: Any = None, test: Any = None) -> Any:
    """Destroy machines, and remove their keys: salt-run cloud.destroy web1,web2"""
    return _call("destroy", {"names": instances, "opts": opts, "test": test})


def action(
    func: str | None = None,
    cloudmap: str | None = None,
    instances: Any = None,
    provider: str | None = None,
    instance: str | None = None,
    opts: Any = None,
    **kwargs: Any,
) -> Any:
    """Run an action on machines, or a provider's function: salt-run cloud.action reboot instance=web1"""
    target = {"cloudmap": cloudmap, "names": instances, "provider": provider, "instance": instance}
    return _call("action", {"fun": func, **target, "opts": opts, **kwargs})
