"""Builds a thread's `History` from its journal, one record after another."""

import hashlib
import json
from collections import defaultdict
from datetime import datetime
from itertools import chain
from typing import Any, NamedTuple

from swarm.db.database import Database
from swarm.journal.bodies import CallBody, CheckpointBody, ResultBody, SpanBody, VaultBody, WritesBody
from swarm.journal.calls import Slot
from swarm.journal.contract import PULLED
from swarm.journal.records import Kind, Thread
from swarm.lineage import plain
from swarm.lineage.history import START, History, path_of
from swarm.lineage.model import Call, Span, Step, Version

_RECORDS = """
SELECT thread_id <> %(thread)s, seq, kind, ns, ref, run_id, attempt, body, facts, created_at FROM swarm_journal
WHERE tenant = %(tenant)s AND thread_id IN (%(thread)s, %(annex)s) AND kind NOT IN ('value', 'stream', 'stub')
"""


class _Row(NamedTuple):
    is_annex: bool
    seq: int
    kind: str
    ns: str
    ref: str
    run_id: str | None
    attempt: int | None
    body: bytes
    facts: Any
    at: datetime


async def load_history(db: Database, thread: Thread) -> History:
    assembly = _Assembly(History(db, thread))
    rows = await db.fetch(_RECORDS, thread.params | {"annex": thread.annex.id})
    for row in sorted(rows, key=lambda row: row[:2]):
        assembly.take(_Row(*row))
    return assembly.finish()


class _Assembly:
    def __init__(self, history: History) -> None:
        self.history = history
        self._sessions: dict[str, Step] = {}
        self._vault: VaultBody | None = None
        self._forks: set[str] = set()
        # By the checkpoint that they await, each with the one that was then the latest.
        self._early: defaultdict[tuple[str, str], list[tuple[_Row, Version | None]]] = defaultdict(list)

    def take(self, row: _Row) -> None:
        version = self.history.versions.get((row.ns, row.ref))
        match row.kind:
            case Kind.CHECKPOINT | Kind.ANCESTOR:
                self._take_checkpoint(row)
            case Kind.WRITES if version:
                self._take_writes(version, row)
            case Kind.WRITES:
                self._hold(row, row.ns, row.ref)
            case Kind.CALL if version:
                self._take_call(version, row)
            case Kind.SPAN if row.run_id:
                self._take_span(row)
            case Kind.VOID if version:
                for step in version.steps.values():
                    step.status, step.writes = "rejected", []
            case Kind.VAULT:
                self._vault = VaultBody.unpack(row.body)
            case Kind.FORK:
                self._forks.add(row.body.decode())
            case Kind.CLAIM if row.attempt:
                self.history.attempts[row.run_id][row.attempt] = "did not finish"
            case Kind.RESULT if attempts := self.history.attempts[row.run_id]:
                attempts[row.attempt or max(attempts)] = ResultBody.unpack(row.body).status

    def _take_checkpoint(self, row: _Row) -> None:
        seq, ns, id, run_id, body = row.seq, row.ns, row.ref, row.run_id, CheckpointBody.unpack(row.body)
        frame, metadata = plain.decode(*body.frame)
        parent = self.history.versions.get((ns, body.parent_id or ""))
        # A subgraph's steps change the vault too, and its parent's next checkpoint has those changes.
        vault = self._vault or (parent.vault if parent else None)
        self._vault = self._vault if ns else None
        marks = frame["channel_versions"]
        version = Version(seq, ns, id, run_id, row.at, body, marks, metadata, parent, vault, id in self._forks)
        self.history.versions[ns, id] = self.history.latest[ns] = version
        if metadata.get("source") in ("update", "fork") or (parent is None and body.parent_id):
            marks = parent.marks if parent else {}
            changed = [(name, layout) for name, (mark, layout) in body.channels.items() if mark != marks.get(name)]
            kind = "pruned history" if parent is None and body.parent_id else "update"
            version.edit = Step(
                _short(ns, id), parent, "", seq, kind, kind=kind, run_id=run_id, status="ok", writes=changed
            )
            self.history.steps.append(version.edit)
        for early, _ in self._early.pop((ns, id), ()):
            self.take(early._replace(seq=seq) if early.kind == Kind.SPAN else early)

    def _step(self, version: Version, path: str, row: _Row) -> Step:
        if (step := version.steps.get(path)) is None:
            name = path.removeprefix(PULLED) if path.startswith(PULLED) else "task" if path else "command"
            around = [part.partition(":")[0] for part in version.ns.split("|") if ":" in part]
            step = version.steps[path] = Step(
                _short(version.ns, version.id, path), version, path, row.seq, "/".join([*around, name])
            )
            step.kind = "input" if name == START else "step" if path else "command"
            self.history.steps.append(step)
        if step.status != "ok":  # a later run has taken up a paused step
            step.run_id = row.run_id
        return step

    def _take_writes(self, version: Version, row: _Row) -> None:
        written = WritesBody.unpack(row.body)
        step = self._step(version, written.task_path, row)
        names = {name for _, name, _ in written.writes}
        step.task_id = written.task_id
        if step.status == "ok" and step.path:
            return
        if names & {"__error__", "__interrupt__"}:
            step.status = "error" if "__error__" in names else "paused"
            return
        step.status, step.facts, step.written_at = "ok", row.facts or (step.facts if step.hands_over else {}), row.seq
        step.writes += [(name, layout) for _, name, layout in written.writes]
        if written.observed:
            step.name, try_number, step.reads, step.routes = written.observed
            step.final_try = row.attempt, try_number

    def _take_call(self, version: Version, row: _Row) -> None:
        body = CallBody.unpack(row.body)
        slot = Slot(version.ns, version.id, body.place, body.name, body.arguments, body.repeat)
        shown = json.loads(body.shown) if body.shown else {}
        known = next((step for step in version.steps.values() if slot in step.calls), None)
        caller = known or self.history.caller_of(slot)
        step = self._step(version, shown.get("path") or (caller.path if caller else path_of(slot)), row)
        call = step.calls.setdefault(slot, Call(slot, row.seq, row.run_id, row.at, row.at, body))
        call.last, call.ended = body, row.at
        call.shown |= shown  # a later attempt no longer says that it took over

    def _take_span(self, row: _Row, fallback: Version | None = None) -> None:
        assert row.run_id
        body, thread = SpanBody.unpack(row.body), self.history.thread
        if "place" not in body.head:
            self.history.notes[row.run_id, body.head["kind"]] = body.head
            return
        ns, checkpoint_id, path, task_id = body.head["place"]
        if not checkpoint_id:
            if task_id not in self._sessions:
                self.history.steps.append(Step(task_id[:8], None, path, row.seq, kind="session", run_id=row.run_id))
            step = self._sessions.setdefault(task_id, self.history.steps[-1])
        elif version := self.history.versions.get((ns, checkpoint_id), fallback):
            step = self._step(version, path, row)
        else:
            self._hold(row, ns, checkpoint_id)
            return
        span = Span(body.head, body.parts, thread.annex if row.is_annex else thread, row.run_id, row.attempt)
        self._add_span(step, span, row.facts)

    def _hold(self, row: _Row, ns: str, checkpoint_id: str) -> None:
        """LangGraph starts a step while its checkpoint is still on the way, so a quick one's records come first."""
        self._early[ns, checkpoint_id].append((row, self.history.latest.get("")))

    def _add_span(self, step: Step, span: Span, facts: Any) -> None:
        head = span.head
        step.name, step.task_id = head["agent"], head["place"][3]
        step.spans.append(span)
        if head["kind"] == "step" and head["parent"]:
            self.history.joined[head["parent"][:8]].append(step)
        if head["kind"] == "step" and step.status != "ok":
            step.reads, step.facts = head.get("reads"), facts or {}
            if step.version and head["status"] == "ok":  # its writes, if it has any, are still to come
                step.hands_over, step.final_try = True, (span.attempt, head["try"])
            else:
                step.status = head["status"]

    def finish(self) -> History:
        for row, latest in chain.from_iterable(self._early.values()):
            if latest and row.kind == Kind.SPAN:  # its checkpoint never came, but the call was made
                self._take_span(row, fallback=latest)
        # A step that is known only from the annex has a number of the annex's.
        self.history.steps.sort(
            key=lambda step: (step.kind == "session", max(step.seq, step.version.seq if step.version else 0))
        )
        for step in self.history.steps:
            step.status = "ok" if step.hands_over and step.status != "rejected" else step.status
        idle = {step for step in self.history.steps if step.kind == "command" and _adds_nothing(step)}
        self.history.steps = [step for step in self.history.steps if step not in idle]
        for step in idle:
            step.writes = [(name, layout) for name, layout in step.writes if name.startswith("__")]
        self.history.nest_subgraphs()
        for version in self.history.versions.values():
            if version.edit and version.is_fork:
                is_rewind = self.history.notes[version.run_id, "rewind"]
                version.edit.kind = version.edit.name = "rewind" if is_rewind else "fork"
        return self.history


def _adds_nothing(command: Step) -> bool:
    """It only answers an interrupt, or repeats what its own run's fork has set."""
    edit = command.version.edit if command.version and command.version.is_fork else None
    in_fork = [name for name, _ in edit.writes] if edit and edit.run_id == command.run_id else []
    return all(name.startswith("__") or name in in_fork for name, _ in command.writes)


def _short(*identity: str) -> str:
    return hashlib.sha256(repr(identity).encode()).hexdigest()[:8]
