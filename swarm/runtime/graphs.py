"""Imports the graphs that a project names."""

import hashlib
import importlib
import importlib.util
import inspect
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from swarm.errors import BadInput, first_line

Graph = Pregel[Any, Any, Any, Any]


def load_graph(name: str, target: str, folder: Path) -> Graph:
    """`target` is `./file.py:variable` or `package.module:variable`."""
    location, _, variable = target.rpartition(":")
    if not location:
        raise BadInput(f"Graph {name!r}: write its place as './file.py:variable', not {target!r}.")
    try:
        module = _import_file(folder / location) if location.endswith(".py") else importlib.import_module(location)
        graph = getattr(module, variable)
        if inspect.isfunction(graph) and not inspect.iscoroutinefunction(graph):
            graph = graph()
        if isinstance(graph, StateGraph):
            graph = graph.compile()
    except Exception as error:
        raise BadInput(f"Graph {name!r} did not load: {type(error).__name__}: {first_line(error)}") from error
    if not isinstance(graph, Pregel):
        raise BadInput(f"Graph {name!r}: {variable} is neither a graph nor a plain function that returns one.")
    return graph


def _import_file(path: Path) -> ModuleType:
    """Stored state names classes by module, so the name must be the same on every machine."""
    path = path.resolve(strict=True)
    roots = [root for root in map(Path, sys.path) if root.is_absolute() and path.is_relative_to(root)]
    for root in sorted(roots, key=lambda root: -len(root.parts)):
        parts = path.relative_to(root).with_suffix("").parts
        name = ".".join(parts).removesuffix(".__init__")
        if all(map(str.isidentifier, parts)) and not (root / "__init__.py").exists() and _origin(name) == path:
            return importlib.import_module(name)
    # Its name is taken by another module, or cannot be imported.
    name = f"graph_{hashlib.sha256('/'.join(path.parts[-2:]).encode()).hexdigest()[:8]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])
    return sys.modules[name]


def _origin(module: str) -> Path | None:
    try:
        spec = importlib.util.find_spec(module)
    except ModuleNotFoundError:
        return None
    return Path(spec.origin).resolve() if spec and spec.origin else None
