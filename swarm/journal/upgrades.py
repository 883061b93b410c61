"""State from an older version of a graph is upgraded when it is read. What is stored does not change."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from langgraph.checkpoint.base import Checkpoint
from langgraph.constants import START
from langgraph.types import Send

_TRIGGER = re.compile(r"(branch:to:|join:)(.*)")


@dataclass(frozen=True)
class Upgrade:
    """From one version to the next. `convert` and `defaults` name fields as they are called afterwards."""

    rename_fields: Mapping[str, str] = field(default_factory=dict)
    convert: Mapping[str, Callable[[Any], Any]] = field(default_factory=dict)
    defaults: Mapping[str, Any] = field(default_factory=dict)
    rename_nodes: Mapping[str, str] = field(default_factory=dict)

    def node(self, name: str) -> str:
        return self.rename_nodes.get(name, name)

    def channel(self, name: str) -> str:
        if trigger := _TRIGGER.fullmatch(name):
            return trigger[1] + re.sub(r"[^+:]+", lambda node: self.node(node[0]), trigger[2])
        return self.rename_fields.get(name, name)

    def write(self, channel: str, value: Any) -> tuple[str, Any]:
        """A channel's value, or one task's write to it."""
        channel = self.channel(channel)
        if channel in self.convert:
            return channel, self.convert[channel](value)
        if channel == START:
            return channel, self._fields(value)
        if channel == "__pregel_tasks" or channel.startswith("join:"):
            return channel, self._nodes_in(value)
        return channel, value

    def checkpoint(self, old: Checkpoint) -> Checkpoint:
        def versions(of: Mapping[str, Any]) -> dict[str, Any]:
            return {self.channel(name): version for name, version in of.items()}

        new = old.copy()
        new["channel_values"] = {**self.defaults, **dict(self.write(*each) for each in old["channel_values"].items())}
        new["channel_versions"] = dict.fromkeys(self.defaults, 1) | versions(old["channel_versions"])
        new["versions_seen"] = {self.node(node): versions(seen) for node, seen in old["versions_seen"].items()}
        if updated := old.get("updated_channels"):
            new["updated_channels"] = [self.channel(name) for name in updated]
        return new

    def _fields(self, state: Any) -> Any:
        return dict(self.write(*each) for each in state.items()) if isinstance(state, dict) else state

    def _nodes_in(self, value: Any) -> Any:
        match value:
            case str():
                return self.node(value)
            case Send():
                return Send(self.node(value.node), self._fields(value.arg))
            case list() | set() | tuple():
                return type(value)(map(self._nodes_in, value))
        return value
