"""`why`: walks back from a value or a node to its causes, through subgraphs, child runs, the store and the vault."""

import contextlib
from collections import deque
from collections.abc import Iterable
from datetime import UTC, datetime

from swarm.errors import NotFound
from swarm.journal.bodies import SpanBody
from swarm.journal.records import Thread
from swarm.lineage.assembling import load_history
from swarm.lineage.flow import LED_TO, READ, Cause, Flow, is_field
from swarm.lineage.graph import Graph, Json, call_id
from swarm.lineage.history import START, History
from swarm.lineage.model import Span, Step, Version
from swarm.lineage.versions import values_at
from swarm.runtime.children import child_id
from swarm.runtime.runs import Run, Runs
from swarm.runtime.threads import Threads

MAX_STEPS = 5000
MAX_THREADS = 50  # of children and of the store's writers
CLOCKS_DIFFER_SECONDS = 60

_STORED_BY = """
SELECT thread_id, body FROM swarm_journal
WHERE tenant = %s AND ref = %s AND kind = 'span' AND ns = 'stored' AND created_at < %s
ORDER BY created_at DESC LIMIT 100
"""


class Walk:
    def __init__(self, runs: Runs, flow: Flow, graph: Graph, *, could_read_too: bool) -> None:
        self.graph = graph
        self.is_cut_short = False
        self._runs = runs
        self._flows = {flow.history.thread: flow}
        self._could_read_too = could_read_too
        self._waiting: deque[tuple[Flow, Step, str]] = deque()
        self._seen: set[tuple[Step, str]] = set()
        self._expanded: set[Step] = set()

    def follow(self, flow: Flow, target: str, causes: Iterable[Cause]) -> None:
        for step, field, how in causes:
            if len(self.graph) >= MAX_STEPS and step not in self.graph:
                self.is_cut_short = True
                continue
            self.graph.add(flow, step, [field])
            self.graph.connect(step.id, target, how, field if is_field(field) else "")
            if (step, field) not in self._seen:
                self._seen.add((step, field))
                self._waiting.append((flow, step, field))

    async def finish(self) -> None:
        while self._waiting:
            flow, step, field = self._waiting.popleft()
            if step not in self._expanded:
                self._expanded.add(step)
                self.follow(flow, step.id, flow.inputs(step, could_read_too=self._could_read_too))
                await self.follow_elsewhere(flow, step)
            self.follow(flow, step.id, flow.earlier_parts(step, field))

    async def follow_elsewhere(self, flow: Flow, step: Step) -> None:
        history = flow.history
        for call in step.calls.values():
            if call.kind == "delegate" and call.last.stage == "done":
                await history.fetch([call.last.value])
                for place in range(len(history.value(call.last.value))):
                    if child := await self._flow_of(str(child_id(call.slot.id(history.thread), place))):
                        self.follow(child, call_id(call.slot), _outputs(child))
        for span in filter(step.counts, step.spans):
            for session in history.joined.get(span.id, ()):
                self.graph.add(flow, session, [])
                await self.follow_elsewhere(flow, session)
            for item in span.head.get("found", ()):
                await self._follow_stored(history, span, item)

    async def _follow_stored(self, history: History, read: Span, item: str) -> None:
        """To the last put of this item before the read. Failing one, a clock is off, and it is the first after."""
        read_at = read.head["started"] + read.head["ms"] / 1000
        latest = datetime.fromtimestamp(read_at + CLOCKS_DIFFER_SECONDS, UTC)
        rows = await history.db.fetch(_STORED_BY, [history.thread.tenant, item, latest])
        puts = [(thread_id, SpanBody.unpack(body).head) for thread_id, body in rows]
        for thread_id, put in [each for each in puts if each[1]["started"] <= read_at][:1] or puts[-1:]:
            if other := await self._flow_of(thread_id):
                writers = [step for step in other.history.steps if any(s.head["id"] == put["id"] for s in step.spans)]
                self.follow(other, read.id, [Cause(writer, "__store__", READ) for writer in writers])

    async def _flow_of(self, thread_id: str) -> Flow | None:
        """None if the user may not see it."""
        thread = Thread(self._runs.user.tenant, thread_id)
        if thread not in self._flows:
            if len(self._flows) > MAX_THREADS:
                self.is_cut_short = True
                return None
            with contextlib.suppress(NotFound):
                await Threads(self._runs.db, self._runs.user).get(thread_id)
                self._flows[thread] = await flow_of(await load_history(self._runs.db, thread))
        return self._flows.get(thread)


async def flow_of(history: History) -> Flow:
    await (flow := Flow(history)).prepare()
    return flow


def _outputs(flow: Flow) -> list[Cause]:
    last = flow.history.latest.get("")
    fields = [name for name in (last.marks if last else ()) if is_field(name)]
    return [Cause(source, name, READ) for name in fields for source in flow.sources(last, name)]


async def why_field(walk: Walk, flow: Flow, version: Version, field: str) -> Json:
    walk.follow(flow, "answer", [Cause(source, field, "wrote") for source in flow.sources(version, field)])
    await walk.finish()
    values = await values_at(flow.history, version, [field])
    reasons = [] if field in version.marks else [f"Nothing has written {field}."]
    return {"field": field, "value": walk.graph.shown({field: values.get(field)})[field], "reasons": reasons}


async def why_node(walk: Walk, flow: Flow, run: Run, name: str, ran: list[Step]) -> Json:
    reasons = []
    for step in ran:
        walk.graph.add(flow, step, [])
        walk.graph.connect(step.id, "answer", "ran")
        for trigger in flow.triggers(step):
            reasons.append(f"{step.name} ran at step {step.number}: {_how_it_led(flow, trigger, step.node)}.")
            _follow_choice(walk, flow, trigger, step.id, step.node)
    if not ran:
        reasons = _why_skipped(walk, flow, run, name)
    await walk.finish()
    return {"node": name, "ran": bool(ran), "reasons": reasons}


def _why_skipped(walk: Walk, flow: Flow, run: Run, name: str) -> list[str]:
    path, _, node = name.rpartition("/")
    shape = flow.history.shape(str(run.run_id), path)
    steps = flow.history.before_run(run.run_id) + flow.history.of_run(run.run_id)
    leads = [(start, [end]) for start, end in shape.get("edges", ())] + shape.get("routes", [])
    reasons, unexplained, seen = [], deque([node]), {node}
    while unexplained:
        skipped = unexplained.popleft()
        starts = dict.fromkeys(start for start, ends in leads if ends is None or skipped in ends)
        if not starts and skipped != START:  # only a command can lead to it
            starts = dict.fromkeys([step.node for step in steps if step.kind == "step"][-1:])
        for start in starts:
            last = next((step for step in reversed(steps) if step.name == "/".join(filter(None, [path, start]))), None)
            if last is None:
                reasons.append(f"{skipped} comes after {_called(start)}, which did not run.")
                unexplained += [] if start in seen else [start]
                seen.add(start)
            elif last.status != "ok" or skipped in flow.destinations(last) or [start, skipped] in shape["edges"]:
                reasons.append(f"{skipped} has not run: {_what_stopped(last, run)}.")
                walk.follow(flow, "answer", [Cause(last, "__route__", LED_TO)])
            else:
                chose = f"{_chooser(last)} chose {', '.join(flow.destinations(last)) or 'the end'}"
                reasons.append(f"{skipped} was skipped: after {_called(start)} (step {last.number}), {chose}.")
                _follow_choice(walk, flow, last, "answer", skipped)
    return reasons or [f"Nothing leads to {node} in this run."]


def _what_stopped(before: Step, run: Run) -> str:
    if before.status != "ok":
        return f"{before.node} is {before.status}"
    if run.status == "success":
        return f"it waits for more than {_called(before.node)}"
    return f"the run is {run.status} before it"


def _follow_choice(walk: Walk, flow: Flow, chooser: Step, target: str, node: str) -> None:
    """A fixed edge depends on no value. A router depends on what it read, and a command on all that its step read."""
    walk.graph.add(flow, chooser, [])
    walk.graph.connect(chooser.id, target, LED_TO)
    if [chooser.node, node] in flow.history.shape_around(chooser).get("edges", ()):
        return
    if chooser.routes:
        walk.follow(flow, f"{chooser.id}-0", flow.route_inputs(chooser))
    else:
        walk.follow(flow, target, [Cause(chooser, "__route__", LED_TO)])


def _how_it_led(flow: Flow, trigger: Step, node: str) -> str:
    if trigger.kind not in ("step", "input"):
        return f"a {trigger.kind} led to it"
    if [trigger.node, node] in flow.history.shape_around(trigger).get("edges", ()):
        return f"it always follows {_called(trigger.node)}"
    return f"after {_called(trigger.node)}, {_chooser(trigger)} chose it"


def _chooser(step: Step) -> str:
    return " and ".join(f"the router {name}" for name, *_ in step.routes) or "its command"


def _called(node: str) -> str:
    return "the input" if node == START else node


def affected_by(flow: Flow, origins: list[Step], graph: Graph, *, could_read_too: bool) -> None:
    """Steps come in the journal's order, so one pass sees each after its causes. A subgraph's own step may not."""
    tainted = set(origins)
    for origin in origins:
        graph.add(flow, origin)
    for step in flow.history.steps * (2 if len(flow.history.latest) > 1 else 1):
        causes = flow.inputs(step, could_read_too=could_read_too)
        causes += [each for name, _ in step.writes for each in flow.earlier_parts(step, name) if could_read_too]
        for trigger in flow.triggers(step):
            if [trigger.node, step.node] not in flow.history.shape_around(trigger).get("edges", ()):
                deciding = flow.route_inputs(trigger) if trigger.routes else [Cause(trigger, "", LED_TO)]
                causes += [cause._replace(how=LED_TO) for cause in deciding]
        for source, field, how in causes:
            if source in tainted:
                tainted.add(step)
                graph.add(flow, step)
                graph.connect(source.id, step.id, how, field if is_field(field) else "")
