"""Holds a new checkpoint to its graph's contract, and reads an old one as the current version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.base import SerializerProtocol

from swarm.db.database import Database
from swarm.errors import BadInput, CannotUpgrade, Conflict, NewerState, RuleViolation
from swarm.journal import reading
from swarm.journal.commit import Cursor
from swarm.journal.contract import DURABILITY, Contract, node_of
from swarm.journal.decoding import Channels
from swarm.journal.reading import StoredCheckpoint
from swarm.journal.records import Kind, Record
from swarm.journal.serde import load
from swarm.journal.writer import Writer

_ENTERED_SINCE = """
SELECT DISTINCT split_part(ns, ':', 1) FROM swarm_journal
WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND seq > %(seq)s AND kind = 'checkpoint' AND ns <> ''
"""


@dataclass(frozen=True)
class Step:
    """A checkpoint that is about to be stored."""

    writer: Writer
    cursor: Cursor
    ns: str
    parent_id: str | None
    source: object

    async def enforce(
        self, contract: Contract, serde: SerializerProtocol, parent: Channels, version: int, after: Mapping[str, Any]
    ) -> None:
        fields, upgrades = {rule.field for rule in contract.rules}, contract.steps_from(version)
        before = {
            name: load(serde, value.typed, name) for name, (_, value) in parent.items() if upgrades or name in fields
        }
        for upgrade in upgrades:
            before = {**upgrade.defaults, **dict(upgrade.write(*each) for each in before.items())}
        for rule in contract.rules:
            if breach := rule.breach(before, after):
                sends = serde.loads_typed(parent["__pregel_tasks"][1].typed) if "__pregel_tasks" in parent else []
                culprit = await self._void_and_blame(rule.field, sends)
                raise RuleViolation(f"{culprit} broke a rule on {rule.field!r}: {breach}. The step was not stored.")
        if self.source == "update":
            await self._refuse_if_stale()

    async def _void_and_blame(self, field: str, sends: list[Any]) -> str:
        if self.source != "loop" or not self.parent_id:
            return "An update"
        parent = await self._read(self.parent_id)
        # Or the next resumption would apply the same writes again.
        await self.writer.append_claimed(self.cursor, [Record(Kind.VOID, self.parent_id, b"", self.ns)])
        writes = parent.writes if parent else []
        paths = [write.task_path for write in writes if write.channel == field] or [write.task_path for write in writes]
        return " or ".join(dict.fromkeys(node_of(path, sends) for path in paths)) or "A node"

    async def _refuse_if_stale(self) -> None:
        while True:
            seq, latest = self.cursor.seq, await self._read(None)
            if latest and latest.id != self.parent_id:
                raise Conflict(
                    f"Thread {self.cursor.thread.id} has changed since the state that this update is based on."
                )
            if self.cursor.seq == seq:  # nothing came between, in this process either
                return

    async def _read(self, checkpoint_id: str | None) -> StoredCheckpoint | None:
        await self.writer.commits.caught_up(self.cursor)
        return (await reading.checkpoint(self.writer.db, self.cursor.thread, self.ns, checkpoint_id))[1]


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
