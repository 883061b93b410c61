"""A thread's facts and notes. Changes are staged with a task's writes, and apply with the checkpoint."""

import json
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from typing import Any, Self

from swarm.db.database import Database
from swarm.journal import reading
from swarm.journal.bodies import VaultBody, pack
from swarm.journal.records import Kind, Record, Thread
from swarm.journal.values import Encoder, Value

INDEX_FACTS, INDEX_NOTES, INDEX_LINE = 40, 10, 200

_LATEST = """
SELECT body FROM swarm_journal WHERE tenant = %(tenant)s AND thread_id = %(thread)s AND ref = 'vault' AND kind = 'vault'
ORDER BY seq DESC LIMIT 1
"""
Change = tuple[str, str, Any]  # a field of Contents, a key in it or "", and the value; None removes a key


@dataclass
class Contents:
    brief: str = ""
    task: str = ""
    last_step: str = ""
    facts: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)

    def changed(self, changes: Iterable[Change]) -> Contents:
        new = Contents(self.brief, self.task, self.last_step, dict(self.facts), dict(self.notes))
        for part, key, value in changes:
            if not key:
                setattr(new, part, value)
                continue
            getattr(new, part).pop(key, None)  # so that the newest is last
            if value is not None:
                getattr(new, part)[key] = value
        return new

    def index(self) -> str:
        """INDEX.md: short enough for a prompt, however much the vault holds."""
        facts = {key: value if isinstance(value, str) else json.dumps(value) for key, value in self.facts.items()}
        sections = {
            "Brief": self.brief,
            "Task": self.task,
            "Last good step": self.last_step,
            "Facts": _newest(facts, INDEX_FACTS),
            "Notes": _newest(self.notes, INDEX_NOTES),
        }
        return "\n\n".join(["# Index", *(f"## {title}\n\n{text}" for title, text in sections.items() if text)]) + "\n"


def _newest(entries: dict[str, str], count: int) -> str:
    lines = [" ".join(f"- {key}: {text[:INDEX_LINE]}".split())[:INDEX_LINE] for key, text in entries.items()]
    older = [f"- ({len(lines) - count} older ones are not shown)"] if len(lines) > count else []
    return "\n".join(older + lines[-count:])


class Vault:
    def __init__(self, stored: dict[str, Value] | None = None) -> None:
        self._stored = stored or {}
        self.contents = Contents(**{part: json.loads(value.data) for part, value in self._stored.items()})
        self._is_unsaved = False
        self.staged: dict[str, list[Change]] = {}  # by running task, as "outer:id|inner:id"
        self._written: defaultdict[str, dict[tuple[str, str], list[Change]]] = defaultdict(dict)  # by checkpoint

    @classmethod
    async def read(cls, db: Database, thread: Thread) -> Self:
        rows = await db.look_up(_LATEST, thread.params)
        return await cls._of(db, thread, VaultBody.unpack(rows[0][0])) if rows else cls()

    @classmethod
    async def restored(cls, db: Database, thread: Thread, body: VaultBody | None, latest: Self) -> Self:
        """An earlier one, for a fork. It is stored again with the next checkpoint."""
        vault = await cls._of(db, thread, body) if body else cls()
        vault._is_unsaved = vault.contents != latest.contents
        return vault

    @classmethod
    async def _of(cls, db: Database, thread: Thread, body: VaultBody) -> Self:
        bodies = await reading.value_bodies(db, thread, body.layouts)
        return cls({part: layout.assemble(bodies) for part, layout in body.parts.items()})

    def unstage(self, task_id: str) -> list[Change]:
        """A task's changes, and those of any inside it that left no writes, such as by `Command.PARENT`."""
        return [change for task in list(self.staged) if task_id in task for change in self.staged.pop(task, [])]

    def written(self, checkpoint_id: str, task_path: str, task_id: str, changes: list[Change]) -> None:
        """A task has finished, now or in an earlier attempt."""
        if changes or self._stored:
            self._written[checkpoint_id].setdefault((task_path, task_id), changes)

    def apply(self, parent_id: str, step: int | None, *, is_fork: bool) -> list[Record]:
        """The records that must commit together with the checkpoint that follows `parent_id`."""
        tasks = sorted(self._written.pop(parent_id, {}).items())
        changes = [change for _, changes in tasks for change in changes]
        nodes = [path.rpartition(", ")[2] for (path, _), _ in tasks if "__pregel_pull" in path]
        if tasks and nodes != ["__start__"] and not is_fork:
            last_step = "last_step", "", f"{', '.join(nodes) or 'tasks'} (step {step})"
            self.contents = self.contents.changed([*changes, last_step])
        elif not self._is_unsaved:
            return []
        self._is_unsaved = False
        encoder = Encoder()
        for part in fields(Contents):
            text = json.dumps(getattr(self.contents, part.name)).encode()
            self._stored[part.name] = encoder.encode(("json", text), self._stored.get(part.name))
        body = VaultBody({part: value.layout for part, value in self._stored.items()})
        return [*encoder.records, Record(Kind.VAULT, "vault", pack(body))]
