"""Observes which fields of its input a node or a router reads. C code can read a dict without being seen."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import yaml
from pydantic import BaseModel

EVERYTHING = "*"

_OBSERVED: dict[int, set[str]] = {}  # the reads of each object that is being observed, by its id
_PREPARED: set[type] = set()


def _by_key(method: Any) -> Callable[..., Any]:
    def observed(self: ObservedDict, key: Any, *args: Any) -> Any:
        if isinstance(key, str) and key.isprintable():
            self.reads.add(self.prefix + key)
        return method(self, key, *args)

    return observed


def _whole(method: Any) -> Callable[..., Any]:
    def observed(self: ObservedDict, *args: Any) -> Any:
        self.reads.add(self.prefix + EVERYTHING)
        return method(self, *args)

    return observed


class ObservedDict(dict[str, Any]):
    __slots__ = ("prefix", "reads")
    reads: set[str]
    prefix: str

    __getitem__, get, __contains__ = _by_key(dict.__getitem__), _by_key(dict.get), _by_key(dict.__contains__)
    pop, setdefault = _by_key(dict.pop), _by_key(dict.setdefault)
    __iter__, keys, values, items = map(_whole, (dict.__iter__, dict.keys, dict.values, dict.items))
    copy, __or__, __ror__, __eq__ = map(_whole, (dict.copy, dict.__or__, dict.__ror__, dict.__eq__))
    __repr__ = _whole(dict.__repr__)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        """Libraries rebuild a dict by calling its type."""
        super().__init__(*args, **kwargs)
        self.reads, self.prefix = set(), ""

    def __reduce_ex__(self, protocol: Any) -> Any:
        return dict, (self.copy(),)


# PyYAML goes by the exact type, and would refuse it.
for _dumper in (yaml.representer.SafeRepresenter, yaml.representer.Representer, yaml.SafeDumper, yaml.Dumper):
    _dumper.add_representer(ObservedDict, yaml.representer.SafeRepresenter.represent_dict)


def observed_dict(values: dict[str, Any], reads: set[str], prefix: str = "") -> ObservedDict:
    observed = ObservedDict(values)
    observed.reads, observed.prefix = reads, prefix
    return observed


@contextlib.contextmanager
def observing_attributes(state: Any, reads: set[str]) -> Iterator[None]:
    """The class is hooked rather than the object wrapped, so that the state keeps its type."""
    if type(state) not in _PREPARED:
        _prepare(type(state))
    _OBSERVED[id(state)] = reads
    try:
        yield
    finally:
        _OBSERVED.pop(id(state), None)


def has_fields(state: Any) -> bool:
    return isinstance(state, BaseModel) or (dataclasses.is_dataclass(state) and not isinstance(state, type))


def _prepare(kind: Any) -> None:
    names = set(kind.model_fields if issubclass(kind, BaseModel) else kind.__dataclass_fields__)
    original = kind.__getattribute__

    def observed(self: Any, name: str) -> Any:
        if (name in names or name == "__dict__") and (reads := _OBSERVED.get(id(self))) is not None:
            reads.add(name if name in names else EVERYTHING)
        return original(self, name)

    kind.__getattribute__ = observed
    _PREPARED.add(kind)
