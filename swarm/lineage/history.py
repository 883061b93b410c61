"""A thread's journal, read as versions of its state and the steps between them. Values are fetched only on request."""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from swarm.db.database import Database
from swarm.journal import reading
from swarm.journal.calls import Slot
from swarm.journal.records import Thread
from swarm.journal.values import Layout, Value
from swarm.lineage import plain
from swarm.lineage.model import Step, Version

START = "__start__"
SENDS = "__pregel_tasks"


class History:
    def __init__(self, db: Database, thread: Thread) -> None:
        self.db = db
        self.thread = thread
        self.versions: dict[tuple[str, str], Version] = {}
        self.steps: list[Step] = []
        self.notes: defaultdict[tuple[str | None, str], dict[str, Any]] = defaultdict(dict)  # by run and kind
        self.attempts: defaultdict[str | None, dict[int, str]] = defaultdict(dict)  # by run, how each ended
        self.latest: dict[str, Version] = {}  # by namespace
        self.joined: defaultdict[str, list[Step]] = defaultdict(list)  # other services' sessions, by calling span
        self._outer: dict[str, Step] = {}
        self._inner: defaultdict[Step, list[Version]] = defaultdict(list)
        self._bodies: dict[str, bytes] = {}

    def of_run(self, run_id: object) -> list[Step]:
        return [step for step in self.steps if step.run_id == str(run_id)]

    def before_run(self, run_id: object) -> list[Step]:
        """What a resumed or forked run goes on from: its branch's steps in earlier runs, since the last input."""
        last, taken = self.last_version(run_id), set()
        for version in last.lineage() if last else ():
            if version.metadata.get("source") == "input":
                break
            if not version.edit:
                taken.add(version.parent)
        return [step for step in self.steps if step.run_id != str(run_id) and self.root_of(step).version in taken]

    def versions_of(self, run_id: object) -> list[Version]:
        return [each for each in self.versions.values() if each.run_id == str(run_id) and not each.ns]

    def last_version(self, run_id: object) -> Version | None:
        """A run that stored none stands where it began."""
        began = [step.version for step in self.of_run(run_id) if step.version and not step.version.ns]
        return max([*began, *self.versions_of(run_id)], key=lambda version: version.seq, default=None)

    def nest_subgraphs(self) -> None:
        """Once all steps are known."""
        self._outer = {step.ns: step for step in self.steps if step.task_id}
        for version in self.latest.values():
            if outer := self.outer(version):
                self._inner[outer].append(version)

    def outer(self, version: Version | None) -> Step | None:
        """The step that runs this subgraph."""
        return self._outer.get(re.sub(r"\|\d+$", "", version.ns)) if version and version.ns else None

    def inner(self, step: Step) -> list[Version]:
        """The last version of each subgraph that it ran."""
        return self._inner.get(step, [])

    def root_of(self, step: Step) -> Step:
        while outer := self.outer(step.version):
            step = outer
        return step

    def caller_of(self, slot: Slot) -> Step | None:
        """A slot keeps the first name of a node that has been renamed. Then it is the one step that has paused."""
        version = self.versions.get((slot.ns, slot.checkpoint_id))
        steps = version.steps if version else {}
        paused = [step for step in steps.values() if step.status == "paused"]
        return steps.get(path_of(slot)) or (paused[0] if len(paused) == 1 else None)

    def shape(self, run_id: str | None, graph_path: str = "") -> dict[str, Any]:
        shape: dict[str, Any] = self.notes[run_id, "attempt"].get("shape", {}).get(graph_path, {})
        return shape

    def shape_around(self, step: Step) -> dict[str, Any]:
        return self.shape(step.run_id, step.name.rpartition("/")[0])

    async def fetch(self, layouts: Iterable[Layout], thread: Thread | None = None) -> None:
        self._bodies |= await reading.value_bodies(self.db, thread or self.thread, layouts, but=self._bodies)

    def value(self, layout: Layout) -> Any:
        """After `fetch`."""
        return plain.decode(*self.raw(layout).typed)

    def raw(self, layout: Layout) -> Value:
        return layout.assemble(self._bodies)


def path_of(slot: Slot) -> str:
    """Without the id of any tool call."""
    return re.sub(r"(?<!,) [^ ]+$", "", slot.place)
