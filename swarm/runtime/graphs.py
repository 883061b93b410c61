"""Imports the graphs that a project names."""

import copy
import hashlib
import importlib
import importlib.util
import inspect
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, is_dataclass
from enum import Enum
from pathlib import Path
from types import ModuleType
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.serde.base import SerializerProtocol
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import StateGraph
from langgraph.pregel import Pregel
from pydantic import BaseModel

from swarm.errors import BadInput, Unsupported, first_line
from swarm.runtime.project import Project
from swarm.signatures import signature_of

Graph = Pregel[Any, Any, Any, Any]


@dataclass(frozen=True)
class Application:
    """A project's code, loaded."""

    graphs: dict[str, Graph]
    serde: SerializerProtocol
    store_index: Any = None
    store_ttl: Any = None
    descriptions: Mapping[str, str | None] = field(default_factory=dict)

    @classmethod
    def load(cls, project: Project, built_in: dict[str, str]) -> Application:
        graphs = {name: _load_graph(name, at, project.folder) for name, at in (built_in | project.targets).items()}
        index = project.store.index
        if index and ".py:" in str(index.get("embed")):  # otherwise it is LangChain's "provider:model"
            index = index | {"embed": _load("store.index.embed", index["embed"], project.folder)}
        serde = JsonPlusSerializer(**project.checkpointer.serde.model_dump())
        own_classes = _data_classes_in(project.folder) if project.graphs else []
        return cls(graphs, serde.with_msgpack_allowlist(own_classes), index, project.store.ttl, project.descriptions)


def _data_classes_in(folder: Path) -> list[type]:
    """State holds classes that no annotation names, such as the `response_format` of a stock agent."""
    files = {module: str(vars(module).get("__file__")) for module in sys.modules.values() if inspect.ismodule(module)}
    return [
        member
        for module, file in files.items()
        if file.startswith(f"{folder}/") and "site-packages" not in file
        for member in vars(module).values()
        if isinstance(member, type)
        and member.__module__ == module.__name__
        and (issubclass(member, BaseModel | Enum | tuple) or is_dataclass(member))
    ]


def with_saver(graphs: Mapping[str, Graph], saver: BaseCheckpointSaver[Any]) -> dict[str, Graph]:
    bound = {name: copy.copy(graph) for name, graph in graphs.items()}
    for graph in bound.values():
        graph.checkpointer = saver
    return bound


def _load_graph(name: str, target: str, folder: Path) -> Graph:
    def build(found: Any) -> Any:
        if inspect.isfunction(found):
            if inspect.iscoroutinefunction(found) or not _takes_no_arguments(found):
                raise Unsupported("a graph factory that is async, or takes a config, is not supported.")
            found = found()
        return found.compile() if isinstance(found, StateGraph) else found

    graph = _load(f"Graph {name!r}", target, folder, build)
    if not isinstance(graph, Pregel):
        raise BadInput(f"Graph {name!r}: {target} is neither a graph nor a plain function that returns one.")
    return graph


def _takes_no_arguments(function: Callable[..., Any]) -> bool:
    parameters = signature_of(function).parameters
    return "config" not in parameters and all(each.default is not each.empty for each in parameters.values())


def _load(what: str, target: str, folder: Path, build: Callable[[Any], Any] = lambda found: found) -> Any:
    """`target` is `./file.py:variable` or `package.module:variable`."""
    location, _, variable = target.rpartition(":")
    if not location:
        raise BadInput(f"{what}: write its place as './file.py:variable', not {target!r}.")
    try:
        module = _import_file(folder / location) if location.endswith(".py") else importlib.import_module(location)
        return build(getattr(module, variable))
    except Exception as error:
        raise BadInput(f"{what} did not load: {type(error).__name__}: {first_line(error)}") from error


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
