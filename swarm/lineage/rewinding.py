"""`rewind`: queues a run that forks a thread before one of its steps."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from swarm.errors import BadInput, NotFound, ThreadBusy
from swarm.lineage import branches
from swarm.lineage.assembling import load_history
from swarm.lineage.capture.redaction import snapshot
from swarm.lineage.capture.replay import Replacement
from swarm.lineage.flow import is_field
from swarm.lineage.graph import Json
from swarm.lineage.history import History
from swarm.lineage.model import Span, Step
from swarm.runtime.admission import encode_request, fingerprint
from swarm.runtime.enqueuing import Enqueuer, Order
from swarm.runtime.queue import ENDED, STATUSES
from swarm.runtime.runs import Run, Runs
from swarm.runtime.threads import Threads

_REQUEST = "SELECT labels, body FROM swarm_run_requests WHERE run_id = %s"
_CARRIED_OVER = ("config", "context", "stream", "retries", "timeout", "budget")


def steps_named(history: History, run: Run, name: str, number: int | None = None) -> list[Step]:
    """By a node's name, with or without its subgraphs; by NAME@STEP; or by an id from a trace."""
    given, at, suffix = name.rpartition("@")
    name, number = (given, int(suffix)) if at and suffix.isdecimal() else (name, number)
    for steps in _own_then_inherited(history, run):
        steps = [step for step in steps if step.kind == "step" and number in (None, step.number)]
        if found := [step for step in steps if name in (step.name, step.id)] or [s for s in steps if s.node == name]:
            return found
    return []


def _own_then_inherited(history: History, run: Run) -> Iterator[list[Step]]:
    yield history.of_run(run.run_id)
    yield history.before_run(run.run_id)


async def rewind(
    runs: Runs,
    run: Run,
    before: str | None,
    values: Mapping[str, Any],
    replace: Mapping[str, Any],
    repeat: Collection[str],
    *,
    step_number: int | None,
    dry_run: bool,
    idempotency_key: str | None,
) -> Json:
    runs.user.require("ask")
    run_id, enqueuer = runs.user.keyed_id(idempotency_key), Enqueuer(runs.db)
    sent = fingerprint(str(run.run_id), before, step_number, snapshot([values, replace, sorted(repeat)]))
    history = await load_history(runs.db, run.thread)
    replaced = {span_id: _span_named(history, run, span_id) for span_id in replace}
    step = _fork_point(history, run, before, step_number, [step for step, _ in replaced.values()])
    assert step.version
    _require_fields(history, step, values)
    replacements = [_replacement(*replaced[span_id], value) for span_id, value in replace.items()]
    stakes = await branches.at_stake(history, step.version, is_forking=True)
    if unknown := set(repeat) - {"*", *(call.slot.name for _, call in stakes)}:
        raise BadInput(f"The old branch did not perform {min(unknown)!r} after that point, so it cannot be repeated.")
    plan: Json = {
        "rewinds": run.run_id,
        "before": step.name,
        "step": step.number,
        "at_stake": [
            {
                "kind": call.kind,
                "name": call.slot.name,
                "node": old.name,
                "arguments": call.shown.get("arguments"),
                "result": snapshot(history.value(call.last.value)) if call.is_settled else None,
                "outcome": "performed" if call.is_settled else "unknown",
                "repeats": bool({"*", call.slot.name} & set(repeat)),
            }
            for old, call in stakes
        ],
    }
    if dry_run:
        return plan
    if idempotency_key and await enqueuer.is_repeat(run_id, sent):
        return plan | {"run_id": run_id}

    await _require_free(runs, run)
    if replacements:  # a second correction of a step keeps the first
        replacements += (await branches.rewind_at(history, step.version)).get("replacements", [])
    [(labels, original)] = await runs.db.fetch(_REQUEST, [run.run_id])
    request = {name: value for name, value in json.loads(original).items() if name in _CARRIED_OVER}
    request["checkpoint"] = {"checkpoint_id": step.version.id}
    request |= {"command": {"set": dict(values)}} if values else {}
    request["rewind"] = {
        "by": runs.user.name,
        "of": str(run.run_id),
        "before": step.name,
        "repeat": sorted(repeat),
        "displaced": not run.has_ended,
        "replaced": {span.head["name"]: snapshot(replace[span_id]) for span_id, (_, span) in replaced.items()},
        "replacements": replacements,
    }
    # An operator's repair must not bring what only the operator may read into someone else's thread.
    owner = (await Threads(runs.db, runs.user).get(run.thread_id)).user_id
    order = Order(run_id, run.thread, owner, run.graph, encode_request(request), sent, labels)
    await enqueuer.submit(order._replace(strategy="reject" if run.has_ended else "interrupt", priority=run.priority))
    return plan | {"run_id": run_id}


def _fork_point(history: History, run: Run, before: str | None, number: int | None, replaced: list[Step]) -> Step:
    roots = list(dict.fromkeys(map(history.root_of, replaced)))
    starts = {root.version for root in roots}
    if before is None:
        if len(starts) != 1:
            raise BadInput("Name the node to rewind before, or replace calls of one step.")
        return roots[0]
    found = steps_named(history, run, before, number)
    if number is None and not any(step.run_id == str(run.run_id) for step in found):
        found = _about_to_run(history, run, before) or found
    if not found:
        steps = history.before_run(run.run_id) + history.of_run(run.run_id)
        ran = ", ".join(dict.fromkeys(step.name for step in steps if step.kind == "step"))
        raise NotFound(f"Run {run.run_id} has no such step of {before!r}. It ran: {ran or 'nothing'}.")
    if outer := history.outer(found[0].version):
        raise BadInput(
            f"{before} is inside a subgraph. Rewind before {history.root_of(outer).name}, or replace one of its calls."
        )
    found = [step for step in found if step in roots] or found
    if len({step.version for step in found}) > 1:
        numbers = ", ".join(map(str, dict.fromkeys(step.number for step in found)))
        raise BadInput(f"{found[0].name} ran at steps {numbers}. Name one, as in {found[0].name}@{found[-1].number}.")
    if starts - {found[0].version}:
        raise BadInput(f"A replaced call must belong to {before}, the step that runs again first.")
    return found[0]


def _about_to_run(history: History, run: Run, node: str) -> list[Step]:
    """At a breakpoint, or cancelled before it stored anything."""
    last = history.last_version(run.run_id)
    return (
        [Step("", last, "", 0, node, run_id=str(run.run_id))]
        if last and f"branch:to:{node}" in last.body.channels
        else []
    )


def _span_named(history: History, run: Run, name: str) -> tuple[Step, Span]:
    for steps in _own_then_inherited(history, run):
        calls = [(step, span) for step in steps for span in step.spans if "site" in span.head and step.version]
        found = [each for each in calls if each[1].id == name]
        if found := found or [(step, span) for step, span in calls if span.head["name"] == name and step.counts(span)]:
            break
    if len(found) != 1:
        ids = f": {', '.join(span.id for _, span in found[:10])}" if found else ""
        raise BadInput(
            f"{name!r} names {len(found)} model, tool or tracked calls of this run{ids}. Give an id from `swarm trace`."
        )
    return found[0]


def _replacement(step: Step, span: Span, value: Any) -> Replacement:
    if span.head["kind"] == "model":
        from swarm.lineage.capture.messages import as_reply

        try:
            as_reply(value, "trial")
        except TypeError, ValueError, KeyError:
            raise BadInput(
                'A model\'s reply is text, or {"content": ..., "tool_calls": [{"name": ..., "args": ...}]}.'
            ) from None
    site, digest, started = span.head["site"], span.head["digest"], span.head["started"]
    same_try = [
        each.head for each in step.spans if (each.attempt, each.head["try"]) == (span.attempt, span.head["try"])
    ]
    alike = [head for head in same_try if head.get("site") == site]
    repeat = sum(head["digest"] == digest and head["started"] < started for head in alike)
    return Replacement(site, digest if len(alike) > 1 else None, repeat, span.id, value)


def _require_fields(history: History, step: Step, values: Mapping[str, Any]) -> None:
    assert step.version
    shape = history.shape_around(step)
    known = {
        *shape.get("fields", ()),
        *(name for own in shape.get("inputs", {}).values() for name in own),
        *filter(is_field, step.version.marks),
    }
    if unknown := values.keys() - known:
        raise BadInput(f"The state has no field {min(unknown)!r}. It has: {', '.join(sorted(known))}.")
    if values and step.path.startswith("~__pregel_push"):
        raise BadInput(
            f"{step.name} gets its input from a Send, not from the state. Rewind before the node that sent it."
        )


async def _require_free(runs: Runs, run: Run) -> None:
    if run.parent_id:
        raise BadInput(
            f"Run {run.run_id} is a child, and its parent would not see the change. Rewind run {run.parent_id}."
        )
    for other in await runs.of_thread(run.thread_id, [each for each in STATUSES if each not in ENDED], limit=2):
        if other.run_id != run.run_id:
            raise ThreadBusy(f"Run {other.run_id} has not ended, and is on the same thread. Wait for it, or cancel it.")
