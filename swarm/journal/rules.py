"""Rules on a graph's state. They are checked where a checkpoint is stored, after parallel writes are merged."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Any

State = Mapping[str, Any]


@dataclass(frozen=True)
class Transitions:
    """`field` may go only from each key of `allowed` to the values under it. The key None lists first values."""

    field: str
    allowed: Mapping[Any, Collection[Any]]

    def breach(self, before: State, after: State) -> str | None:
        old, new = before.get(self.field), after.get(self.field)
        if old == new or (old is None and None not in self.allowed and self._is_known(new)):
            return None
        if any(old == source and new in list(targets) for source, targets in self.allowed.items()):
            return None
        return f"it may not go from {old!r} to {new!r} (Transitions)"

    def _is_known(self, value: Any) -> bool:
        return any(value == source or value in list(targets) for source, targets in self.allowed.items())


@dataclass(frozen=True)
class Invariant:
    """`holds` must be true of each state in which `field` has a value."""

    field: str
    name: str
    holds: Callable[[State], object]

    def breach(self, before: State, after: State) -> str | None:
        try:
            if after.get(self.field) is None or self.holds(after):
                return None
        except KeyError as missing:
            return f"{self.name!r} needs {missing}, which is not set (Invariant)"
        return f"{self.name!r} does not hold (Invariant)"


@dataclass(frozen=True)
class Immutable:
    """Once `field` has a value, it keeps it."""

    field: str

    def breach(self, before: State, after: State) -> str | None:
        old, new = before.get(self.field), after.get(self.field)
        return None if old is None or old == new else f"it may not change from {old!r} to {new!r} (Immutable)"


@dataclass(frozen=True)
class Transient:
    """`field` is never stored, so it is gone after a pause or a crash."""

    field: str

    def breach(self, before: State, after: State) -> str | None:
        return None


Rule = Transitions | Invariant | Immutable | Transient
