"""What a graph declares about its state: rules, and a version. It reaches the saver in the graph's config."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import Checkpoint, CheckpointTuple
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.constants import START
from langgraph.pregel import Pregel

from swarm.errors import BadInput
from swarm.journal.reading import Write
from swarm.journal.rules import Rule, Transient
from swarm.journal.upgrades import Upgrade

DURABILITY = "__pregel_durability"
_CONTRACTS = "__swarm_contract"
PULLED = "~__pregel_pull, "


def govern[G: Pregel[Any, Any, Any, Any]](
    graph: G, *, rules: Sequence[Rule] = (), version: int = 1, upgrades: Mapping[int, Upgrade] | None = None
) -> G:
    """A compiled graph with rules on its state and a version. `upgrades[n]` leads from version n to n + 1."""
    if not isinstance(graph, Pregel):
        raise BadInput("govern() takes a compiled graph: call builder.compile() first.")
    if set(upgrades or {}) != set(range(1, version)):
        raise BadInput(f"Version {version} needs exactly one upgrade from each earlier version.")
    for rule in rules:
        if rule.field not in graph.channels or isinstance(graph.channels[rule.field], DeltaChannel):
            raise BadInput(f"A rule names {rule.field!r}, which is not a field of the state, or is a DeltaChannel.")
    contract = Contract(graph, tuple(rules), version, dict(upgrades or {}))
    # Its own key, so that a subgraph's contract and its parent's both arrive.
    added = {f"{_CONTRACTS}:{id(contract)}": contract, _CONTRACTS: True} | ({DURABILITY: "sync"} if rules else {})
    governed = copy.copy(graph)  # with_config() would lose the types that strict deserialization allows
    config = graph.config or {}
    governed.config = {**config, "configurable": {**config.get("configurable", {}), **added}}
    return governed


@dataclass(frozen=True)
class Contract:
    graph: Pregel[Any, Any, Any, Any]
    rules: tuple[Rule, ...]
    version: int
    upgrades: dict[int, Upgrade]

    @staticmethod
    def of(config: RunnableConfig | None, channels: Iterable[str] = ()) -> Contract | None:
        """The root graph's. In a subgraph, that of the graph which has all these channels."""
        given = (config or {}).get("configurable", {})
        if _CONTRACTS not in given:
            return None
        contracts = [value for value in given.values() if isinstance(value, Contract)]
        if given.get("checkpoint_ns"):
            names = set(channels)
            contracts = [each for each in contracts if names and names <= each.graph.channels.keys()]
        return next(iter(contracts), None)

    def steps_from(self, version: int) -> list[Upgrade]:
        return [self.upgrades[number] for number in range(version, self.version)]

    def first_name(self, node: str) -> str:
        """What a node was called in version 1, which is the name that its calls are filed under."""
        for upgrade in reversed(self.steps_from(1)):
            node = next((old for old, new in upgrade.rename_nodes.items() if new == node), node)
        return node

    def upgraded(self, old: CheckpointTuple, version: int, writes: Sequence[Write]) -> CheckpointTuple:
        """`writes` are the stored forms of `old.pending_writes`."""
        checkpoint = old.checkpoint
        for upgrade in self.steps_from(version):
            checkpoint = upgrade.checkpoint(checkpoint)
        new = old._replace(checkpoint=checkpoint, pending_writes=[])
        task_ids = self._task_ids(new) if writes else {}
        pending = []
        for (task_id, channel, value), write in zip(old.pending_writes or [], writes, strict=True):
            path = write.task_path
            for upgrade in self.steps_from(write.version):
                channel, value = upgrade.write(channel, value)
                path = PULLED + upgrade.node(path.removeprefix(PULLED)) if path.startswith(PULLED) else path
            pending.append((task_ids.get(path, task_id), channel, value))
        return new._replace(pending_writes=pending)

    def _task_ids(self, saved: CheckpointTuple) -> dict[str, str]:
        """A task's id derives from its node's name. LangGraph is asked what the ids now are, by path."""
        graph = copy.copy(self.graph)
        scratch = graph.checkpointer = InMemorySaver()
        config: RunnableConfig = {"configurable": {"thread_id": "scratch", "checkpoint_ns": ""}}
        scratch.put(config, saved.checkpoint, saved.metadata, saved.checkpoint["channel_versions"])
        return {path_text(task.path): task.id for task in graph.get_state(config).tasks}


def transient_fields(config: RunnableConfig | None) -> set[str]:
    """A graph's own, and those of the graphs around it."""
    given = (config or {}).get("configurable", {})
    contracts = [value for value in given.values() if isinstance(value, Contract)] if _CONTRACTS in given else []
    return {rule.field for contract in contracts for rule in contract.rules if isinstance(rule, Transient)}


def without_fields(checkpoint: Checkpoint, fields: set[str]) -> Checkpoint:
    def kept(values: Mapping[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in values.items() if name not in fields}

    stored = checkpoint.copy()
    stored["channel_versions"] = kept(checkpoint["channel_versions"])
    values = stored["channel_values"] = kept(checkpoint["channel_values"])
    if isinstance(values.get(START), dict):  # the graph's input
        values[START] = kept(values[START])
    return stored


def path_text(path: Any) -> str:
    """A task's path, as LangGraph spells it for a saver."""
    if isinstance(path, tuple | list):
        return "~" + ", ".join(map(path_text, path))
    return f"{path:010d}" if isinstance(path, int) else str(path)


def node_of(task_path: str, sends: Sequence[Any]) -> str:
    if task_path.startswith(PULLED):
        node = task_path.removeprefix(PULLED)
        return "The input" if node == START else f"Node {node!r}"
    _, _, place = task_path.partition(", ")
    index = place.partition(",")[0]
    return f"Node {sends[int(index)].node!r}" if index.isdigit() and int(index) < len(sends) else "An update"
