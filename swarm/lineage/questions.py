"""What one user can ask of runs. The command line, the server and the Python client all call this."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import NotFound
from swarm.lineage import explaining, rewinding, telemetry, tracing, versions
from swarm.lineage.assembling import load_history
from swarm.lineage.capture.redaction import snapshot
from swarm.lineage.flow import Flow, is_field
from swarm.lineage.graph import Graph, Json
from swarm.lineage.rendering import Answer
from swarm.lineage.telemetry import DAY
from swarm.runtime.runs import Run, Runs
from swarm.settings import Settings

At = int | str | None  # a step, after which the state is taken, or a checkpoint's id


class Lineage:
    def __init__(self, db: Database, user: User, settings: Settings) -> None:
        self.db = db
        self.user = user
        self.settings = settings

    async def trace(self, run_id: UUID, *, detail: bool = False) -> Answer:
        run, flow = await self._load(run_id)
        return Answer(await tracing.trace(flow, run, Graph(detail=detail)), detail=detail)

    async def why(
        self, run_id: UUID, subject: str, *, at: At = None, all: bool = False, node: bool = False, detail: bool = False
    ) -> Answer:
        """`subject` is a field or a node. If it is both, `node` chooses. `all` adds what steps could have read."""
        run, flow = await self._load(run_id)
        history, shapes = flow.history, flow.history.notes[str(run_id), "attempt"].get("shape", {})
        version = versions.find(history, run_id, at)
        fields = {*shapes.get("", {}).get("fields", ()), *filter(is_field, version.marks)}
        nodes = [
            "/".join(filter(None, [path, name])) for path, shape in shapes.items() for name in shape.get("nodes", ())
        ]
        walk = explaining.Walk(Runs(self.db, self.user), flow, Graph(detail=detail), could_read_too=all)
        ran = rewinding.steps_named(history, run, subject)
        named = [name for name in nodes if subject in (name, name.rpartition("/")[2])]
        if subject in fields and not node:
            found = await explaining.why_field(walk, flow, version, subject)
        elif ran or named:
            found = await explaining.why_node(walk, flow, run, ran[0].name if ran else named[0], ran)
        else:
            raise NotFound(
                f"{subject!r} is neither a field ({', '.join(sorted(fields))}) nor a node ({', '.join(nodes)})."
            )
        return Answer(
            {"run_id": run_id, **found, "is_cut_short": walk.is_cut_short, **await walk.graph.as_json()}, detail=detail
        )

    async def affected(self, run_id: UUID, node: str, *, all: bool = False, detail: bool = False) -> Answer:
        """The later steps on the thread that read what a node wrote, or were chosen because of it."""
        run, flow = await self._load(run_id)
        if not (origins := rewinding.steps_named(flow.history, run, node)):
            raise NotFound(f"Run {run_id} has no step {node!r}.")
        inside = [
            step
            for step in flow.history.steps
            if any(
                step.name.startswith(f"{each.name}/") and flow.history.root_of(step) is flow.history.root_of(each)
                for each in origins
            )
        ]
        explaining.affected_by(flow, origins + inside, graph := Graph(detail=detail), could_read_too=all)
        return Answer({"run_id": run_id, "origin": node, **await graph.as_json()}, detail=detail)

    async def state(self, run_id: UUID, at: At = None) -> Answer:
        history = await load_history(self.db, (await Runs(self.db, self.user).get(run_id)).thread)
        version = versions.find(history, run_id, at)
        values = snapshot(await versions.values_at(history, version))
        return Answer({"run_id": run_id, "step": version.number, "checkpoint_id": version.id, "values": values})

    async def diff(
        self, run_id: UUID, other_run_id: UUID | None = None, *, at: At = None, other_at: At = None
    ) -> Answer:
        """From one run's state to another's, or to a later version of its own."""
        before, after = await self.state(run_id, at), await self.state(other_run_id or run_id, other_at)
        changes = list(versions.changes(before.pop("values"), after.pop("values")))
        return Answer({"from": before, "to": after, "changes": changes})

    async def rewind(
        self,
        run_id: UUID,
        before: str | None = None,
        *,
        step: int | None = None,
        set: Mapping[str, Any] | None = None,
        replace: Mapping[str, Any] | None = None,
        repeat: Collection[str] = (),
        dry_run: bool = False,
        idempotency_key: str | None = None,
    ) -> Json:
        """Returns what is `at_stake` and, unless it is a dry run, the new run's `run_id`."""
        runs = Runs(self.db, self.user)
        return await rewinding.rewind(
            runs,
            await runs.for_change(run_id),
            before,
            set or {},
            replace or {},
            repeat,
            step_number=step,
            dry_run=dry_run,
            idempotency_key=idempotency_key,
        )

    async def stats(self, by: str = "agent", since: timedelta = 7 * DAY) -> Json:
        return await telemetry.stats(self.db, self.user, by, since, self.settings.targets)

    async def audit(
        self, since: timedelta = 7 * DAY, *, user: str | None = None, run_id: UUID | None = None, limit: int = 100
    ) -> list[Json]:
        """The SQL that agents ran or were refused, newest first."""
        return await telemetry.audit(self.db, self.user, since, user, run_id, limit)

    async def check(
        self, thread_id: str | None = None, graphs: Mapping[str, Any] | None = None, serde: Any = None
    ) -> Json:
        """The rules of the compiled `graphs` are checked too."""
        from swarm.journal.saver import SwarmSaver  # LangGraph is slow to import, and no other question needs it
        from swarm.journal.writer import Writer
        from swarm.lineage import checking
        from swarm.runtime.graphs import with_saver

        self.user.require("operate")
        saver = SwarmSaver.on_running_loop(Writer(self.db, tenant=self.user.tenant), serde)
        return await checking.check(self.db, self.user.tenant, with_saver(graphs or {}, saver), thread_id)

    async def _load(self, run_id: UUID) -> tuple[Run, Flow]:
        run = await Runs(self.db, self.user).get(run_id)
        return run, await explaining.flow_of(await load_history(self.db, run.thread))
