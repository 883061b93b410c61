"""Holds a new checkpoint to its graph's contract, and reads an old one as the current version."""

from collections.abc import Mapping
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from swarm.db.database import Database
from swarm.errors import BadInput, CannotUpgrade, NewerState, RuleViolation
from swarm.journal.contract import DURABILITY, Contract, node_of
from swarm.journal.decoding import Channels
from swarm.journal.reading import StoredCheckpoint
from swarm.journal.rules import Rule
from swarm.journal.serde import load

_ENTERED_SINCE = """
SELECT DISTINCT split_part(ns, ':', 1) FROM swarm_journal
WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND seq > %(seq)s AND kind = 'checkpoint' AND ns <> ''
"""


def first_breach(
    contract: Contract, serde: SerializerProtocol, parent: Channels, parent_version: int, after: Mapping[str, Any]
) -> tuple[Rule, str] | None:
    fields = {rule.field for rule in contract.rules}
    steps = contract.steps_from(parent_version)
    before = {name: load(serde, value.typed, name) for name, (_, value) in parent.items() if steps or name in fields}
    for upgrade in steps:
        before = {**upgrade.defaults, **dict(upgrade.write(*each) for each in before.items())}
    return next(((rule, breach) for rule in contract.rules if (breach := rule.breach(before, after))), None)


def violation(rule: Rule, breach: str, source: object, parent: StoredCheckpoint | None, sends: Any) -> RuleViolation:
    writes = parent.writes if parent and source != "update" else []
    paths = [write.task_path for write in writes if write.channel == rule.field] or [w.task_path for w in writes]
    culprit = " or ".join(dict.fromkeys(node_of(path, sends) for path in paths)) or "An update"
    return RuleViolation(f"{culprit} broke a rule on {rule.field!r}: {breach}. The step was not stored.")


def require_sync(config: RunnableConfig) -> None:
    if config["configurable"].get(DURABILITY, "sync") != "sync":
        raise BadInput('A graph with rules runs at durability="sync", or its next step could act on rejected state.')


def as_current(contract: Contract | None, stored: StoredCheckpoint, saved: CheckpointTuple) -> CheckpointTuple:
    if contract is None or stored.ns:
        return saved
    if stored.newest_version > contract.version:
        raise NewerState(stored.thread.id, stored.newest_version, contract.version)
    return (
        contract.upgraded(saved, stored.body.version, stored.writes)
        if stored.body.version < contract.version
        else saved
    )


async def refuse_renamed_subgraph(db: Database, contract: Contract, stored: StoredCheckpoint) -> None:
    """Its progress is filed under its old name, so it would begin again and repeat its effects."""
    renamed = {old for upgrade in contract.steps_from(stored.body.version) for old in upgrade.rename_nodes}
    if renamed and not stored.ns:
        for (node,) in await db.fetch(_ENTERED_SINCE, stored.thread.params | {"seq": stored.seq}):
            if node in renamed:
                raise CannotUpgrade(
                    f"The thread is in the middle of the subgraph {node!r}, which version {contract.version} renames."
                    f" Finish that node on version {stored.body.version}."
                )
