"""Roach Swarm: LangGraph agents on stateless workers that share one SQL cluster."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from swarm.errors import SwarmError
    from swarm.journal.saver import SwarmSaver

__all__ = ["SwarmError", "SwarmSaver"]

# Imported on first use, so that the command line starts without LangGraph.
_MODULES = {"SwarmError": "swarm.errors", "SwarmSaver": "swarm.journal.saver"}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'swarm' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
