"""Records steps and routing choices. A step that finishes adds no record: it is described in its task's writes."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.errors import ParentCommand
from langgraph.types import Send

from swarm.journal.contract import path_text
from swarm.lineage.capture.reads import EVERYTHING, has_fields, observed_dict, observing_attributes
from swarm.lineage.capture.redaction import storable
from swarm.lineage.capture.spans import CONTEXT, Context, Recorder, Span, Step
from swarm.runtime.graphs import Graph
from swarm.runtime.nodes import RUNTIME

STEPS: ContextVar[Steps | None] = ContextVar("swarm_steps", default=None)


class Steps:
    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self._finished: dict[str, Step] = {}  # by task id, until its writes are stored

    def watch(self, input: Any, config: RunnableConfig) -> _Watch:
        return _Watch(self, self.step_of(config), input)

    def step_of(self, config: RunnableConfig) -> Step:
        given, metadata, around = config["configurable"], config["metadata"], CONTEXT.get()
        info, checkpoints = given[RUNTIME].execution_info, given["checkpoint_map"]

        def locate() -> list[str]:
            ns = next((ns for ns, checkpoint_id in checkpoints.items() if checkpoint_id == info.checkpoint_id), "")
            return [ns, info.checkpoint_id, path_text(metadata["langgraph_path"]), info.task_id]

        outer = around.step if around and len(checkpoints) > 1 else None
        agent = f"{outer.agent}/{metadata['langgraph_node']}" if outer else metadata["langgraph_node"]
        root = checkpoints.get("", "")
        if self.recorder.replay.forked_checkpoint == "":  # the fork is this attempt's first checkpoint
            self.recorder.replay.forked_checkpoint = root
        return Step(info.task_id, agent, metadata["langgraph_step"], info.node_attempt, locate, root, outer=outer)

    def finished(self, step: Step) -> None:
        self._finished[step.id] = step

    def stopped(self, step: Step, error: BaseException) -> None:
        """It stores no writes of its own, so it gets a span."""
        if isinstance(error, ParentCommand):  # LangGraph raises it only after the inner step has returned it
            for inner in [each for each in list(self._finished.values()) if each.outer is step]:
                self.stopped(self._finished.pop(inner.id, inner), error)
        span = Span(self.recorder, "step", step.agent, step, started=step.started)
        span.stop(error)
        span.details["reads"] = step.reads if step.reads is None else sorted(step.reads)
        span.facts = self.facts(step, span.ms, span.status)
        self.recorder.finish(span)

    def routing(self, config: RunnableConfig) -> Step:
        """The step whose router is running. The input's has not been seen yet."""
        task_id = config["configurable"][RUNTIME].execution_info.task_id
        return self._finished.get(task_id) or self._finished.setdefault(task_id, self.step_of(config))

    def describe(self, task_id: str, writes: Sequence[tuple[str, Any]]) -> tuple[Any, dict[str, Any] | None]:
        """What goes with a task's writes: its observed reads and routes, and its facts."""
        if (step := self._finished.pop(task_id, None)) is None:
            return None, None
        observed = step.agent, step.try_number, step.reads if step.reads is None else sorted(step.reads), step.routes
        if step.agent.endswith("__start__") and not step.usage:
            return observed, None
        ms = round((time.time() - step.started) * 1000, 2)
        facts = self.facts(step, ms, "error" if writes and writes[0][0] == "__error__" else "ok")
        if any(name == "rejections" and isinstance(value, int) and value for name, value in writes):
            facts["rejected"] = True
        if self.recorder.export:
            self.recorder.export(Span(self.recorder, "step", step.agent, step, started=step.started, ms=ms))
        return observed, facts

    def facts(self, step: Step, ms: float, outcome: str) -> dict[str, Any]:
        usage = vars(step.usage) if step.usage else {}
        return self.recorder.facts_of(step, ms=ms, outcome=outcome, **usage)


class _Watch:
    """Not a generator: this is on the path of every step."""

    __slots__ = ("_attributes", "_input", "_step", "_steps", "_token")

    def __init__(self, steps: Steps, step: Step, input: Any) -> None:
        self._steps, self._step, self._input = steps, step, input

    def __enter__(self) -> Any:
        recorder, step = self._steps.recorder, self._step
        if recorder.meter.accounts:
            recorder.meter.spend(steps=1)
            recorder.meter.check()
        reads: set[str] = set()
        input, self._attributes = _observed(self._input, reads)
        step.reads = reads if self._attributes or input is not self._input else None
        self._token = CONTEXT.set(Context(recorder, step))
        return input

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        CONTEXT.reset(self._token)
        steps, step = self._steps, self._step
        if self._attributes:
            self._attributes.close()
        step.reads = None if step.reads is None else set(step.reads)  # from here on it is LangGraph that reads
        if error is None:
            steps.finished(step)
        else:
            steps.stopped(step, error)


def _observed(state: Any, reads: set[str]) -> tuple[Any, contextlib.ExitStack | None]:
    if type(state) is dict:
        return observed_dict(state, reads), None
    if not has_fields(state):
        return state, None
    undo = contextlib.ExitStack()
    undo.enter_context(observing_attributes(state, reads))
    return state, undo


def watch_routers(graph: Graph) -> None:
    for named in getattr(getattr(graph, "builder", None), "branches", {}).values():
        for name, branch in named.items():
            if hasattr(path := branch.path, "func") and "invoke" not in vars(path):
                _watch_router(name, path)


def _watch_router(name: str, path: Any) -> None:
    invoke, ainvoke = path.invoke, path.ainvoke

    def watched(state: Any, config: RunnableConfig) -> Any:
        with _routing(name, state, config) as (state, chose):
            return chose(invoke(state, config))

    async def watched_async(state: Any, config: RunnableConfig) -> Any:
        with _routing(name, state, config) as (state, chose):
            return chose(await ainvoke(state, config))

    path.invoke = watched
    if getattr(path, "afunc", None):  # otherwise ainvoke calls invoke
        path.ainvoke = watched_async


@contextlib.contextmanager
def _routing(name: str, state: Any, config: RunnableConfig) -> Iterator[tuple[Any, Callable[[Any], Any]]]:
    if (steps := STEPS.get()) is None:
        yield state, lambda choice: choice
        return
    step = steps.routing(config)
    reads: set[str] = set()
    observed, undo = _observed(state, reads)

    def chose(choice: Any) -> Any:
        choices = choice if isinstance(choice, list | tuple) else [choice]
        if any(isinstance(each, Send) and each.arg is observed for each in choices):
            reads.add(EVERYTHING)
        names = dict.fromkeys(each.node if isinstance(each, Send) else str(each) for each in choices)
        step.routes.append((name, sorted(reads), [storable(each, 200) for each in names]))
        return choice

    token = CONTEXT.set(Context(steps.recorder, step))
    try:
        yield observed, chose
    finally:
        CONTEXT.reset(token)
        if undo:
            undo.close()
