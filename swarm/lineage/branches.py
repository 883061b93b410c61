"""What a fork leaves behind on the old branch, and how a worker readies an attempt on the new one."""

import json
from collections import Counter
from typing import TYPE_CHECKING, Any

from swarm.journal.attempt import Attempt
from swarm.journal.bodies import CallBody
from swarm.journal.calls import Slot, Stage
from swarm.journal.stakes import Stake, Stakes
from swarm.journal.values import Layout
from swarm.journal.vault import Vault
from swarm.lineage.assembling import load_history
from swarm.lineage.capture.replay import Recorded, Replacement, Replay
from swarm.lineage.history import History
from swarm.lineage.model import Call, Step, Version
from swarm.runtime.queue import Claim

if TYPE_CHECKING:
    from swarm.lineage.capture.spans import Recorder

_DELEGATIONS = """
SELECT w.slot, w.request, w.run_id::text, w.created_at FROM swarm_runs AS r JOIN swarm_waits AS w ON w.run_id = r.run_id
WHERE r.tenant = %(tenant)s AND r.thread_id = %(thread)s AND w.kind = 'children'
"""
_DESCENDANTS_THAT_ACTED = """
WITH RECURSIVE descendants (run_id, tenant, thread_id) AS (
    SELECT run_id, tenant, thread_id FROM swarm_runs WHERE wait_id = %s
    UNION ALL
    SELECT r.run_id, r.tenant, r.thread_id
    FROM descendants AS f JOIN swarm_waits AS w ON w.run_id = f.run_id JOIN swarm_runs AS r ON r.wait_id = w.wait_id
)
SELECT f.run_id::text FROM descendants AS f
WHERE EXISTS (
    SELECT 1 FROM swarm_journal AS j WHERE j.tenant = f.tenant AND j.thread_id = f.thread_id AND j.kind = 'call'
) ORDER BY 1 LIMIT 100
"""
_REQUEST = "SELECT body FROM swarm_run_requests WHERE run_id = %s"
_MAY_HAVE_HAPPENED = (Stage.DONE, Stage.RESOLVED, Stage.INTENT)


async def at_stake(history: History, head: Version, *, is_forking: bool) -> list[tuple[Step, Call]]:
    """The calls that other branches have made since the last input, and that this one has not taken over yet."""
    path, forked_from, began = set(), {head} if is_forking else set(), 0
    edited = set()  # the subgraphs that were under way there start afresh
    for version in head.lineage():
        path.add(version)
        if version.metadata.get("source") == "input":
            began = version.seq
            break
        if version.is_fork and version.parent:
            forked_from.add(version.parent)
        elif version.edit:
            edited.add(version.parent)
    if not forked_from and not edited:
        return []
    left_behind, taken_over, followed_up = {}, Counter[tuple[str, str]](), {}
    for step, call in await _calls(history):
        start, slot = (root := history.root_of(step)).version, call.slot
        is_restarted = start in edited and root is not step and root.status != "ok"
        if start in path and start not in forked_from and not is_restarted:
            taken_over[slot.name, slot.arguments] += bool(call.shown.get("takes_over"))
        elif call.seq > began and await _may_have_acted(history, call):
            if call.shown.get("takes_over"):  # a call of unknown outcome, of which this branch knows more
                followed_up[slot.name, slot.arguments] = step, call
            else:
                left_behind[_origin(step.version), slot[2:]] = step, call
    remaining = []
    for step, call in left_behind.values():
        taken_over[same := (call.slot.name, call.slot.arguments)] -= 1
        if taken_over[same] < 0:
            remaining.append(followed_up.pop(same, (step, call)) if call.last.stage == Stage.INTENT else (step, call))
    await history.fetch(call.last.value for _, call in remaining)
    return remaining


async def _calls(history: History) -> list[tuple[Step, Call]]:
    """The journal has a delegation only once its children have ended. One that was cut short counts as failed."""
    calls = [(step, call) for step in history.steps for call in step.calls.values() if step.version]
    answered = {call.slot for _, call in calls if call.last.stage != Stage.CLEARED}
    for packed, request, run_id, at in await history.db.fetch(_DELEGATIONS, history.thread.params):
        slot = Slot.unpack(packed)
        if slot not in answered and (version := history.versions.get((slot.ns, slot.checkpoint_id))):
            step = history.caller_of(slot) or Step("", version, "", version.seq, "task")
            body = CallBody(*slot[2:], Stage.FAILED, Layout("json", b"", [], b"null"), b"")
            shown = {"kind": "delegate", "arguments": json.loads(request)}
            calls.append((step, Call(slot, version.seq + 1, run_id, at, at, body, shown)))
    return calls


def _origin(version: Version | None) -> Version | None:
    """A manual update copies the open step's calls to its own checkpoint."""
    while version and version.metadata.get("source") == "update" and not version.is_fork:
        version = version.parent
    return version


async def _may_have_acted(history: History, call: Call) -> bool:
    """For a delegation it also notes which runs acted, for whoever must decide."""
    if call.kind != "delegate":
        return call.kind != "approval" and call.last.stage in _MAY_HAVE_HAPPENED
    acted = [run_id for (run_id,) in await history.db.fetch(_DESCENDANTS_THAT_ACTED, [call.slot.id(history.thread)])]
    call.shown["arguments"] |= {"runs_that_acted": acted}
    return bool(acted)


async def rewind_at(history: History, version: Version | None) -> dict[str, Any]:
    """What the rewind asked for that made this checkpoint, if one did."""
    version = _origin(version)
    rows = await history.db.fetch(_REQUEST, [version.run_id]) if version and version.is_fork else []
    return dict(json.loads(rows[0][0]).get("rewind", {})) if rows else {}


async def prepare(attempt: Attempt, claim: Claim, recorder: Recorder) -> None:
    history, request = await load_history(attempt.writer.db, attempt.cursor.thread), claim.request
    head, own = history.latest.get(""), history.versions_of(claim.run_id)
    named = history.versions.get(("", request.get("checkpoint", {}).get("checkpoint_id")))
    is_forking = named is not None and not any(each.metadata.get("run_id") == each.run_id for each in own)
    is_answer = "resume" in request.get("command", {})
    if named and is_forking and (named is not head or not is_answer):
        head = named
        attempt.vault = await Vault.restored(history.db, history.thread, named.vault, attempt.vault)
    else:
        is_forking = False
    if rewind := request.get("rewind"):
        recorder.note("rewind", **{name: rewind[name] for name in ("by", "of", "before", "repeat", "replaced")})
    # They hold until their step is done, also for the run that answers an interrupt in it.
    if head and (in_force := rewind if is_forking else await rewind_at(history, head)):
        await _put_in_replacements(history, in_force, recorder.replay)
        recorder.replay.forked_checkpoint = "" if is_forking else head.id
    if head and (request.get("input") is None or not is_forking):
        last_fork = next((each for each in head.lineage() if each.is_fork), None)
        told = rewind or history.notes[last_fork.run_id if last_fork and not is_forking else None, "rewind"]
        repeat = told.get("repeat", ())
        attempt.stakes = Stakes(
            Stake(call.slot, call.last.stage, history.raw(call.last.value).data, call.shown.get("arguments"))
            for _, call in await at_stake(history, head, is_forking=is_forking)
            if not {"*", call.slot.name} & set(repeat)
        )


async def _put_in_replacements(history: History, rewind: dict[str, Any], replay: Replay) -> None:
    """The other model replies of that superstep are replayed, so that only the replaced call differs."""
    replay.replacements = [Replacement(*each) for each in rewind["replacements"]]
    replaced = {each.span_id for each in replay.replacements}
    starts = {history.root_of(step).version for step in history.steps for span in step.spans if span.id in replaced}
    start = max(filter(None, starts), key=lambda version: version.seq, default=None)
    old = [step for step in history.steps if start and history.root_of(step).version is start]
    spans = [span for step in old for span in step.spans if step.counts(span) and span.thread == history.thread]
    for span in sorted(spans, key=lambda span: span.head["started"]):
        if (
            span.id not in replaced
            and "site" in span.head
            and (span.head.get("is_replayable") or span.head.get("replayed"))
        ):
            await history.fetch([span.parts["output"]])
            recorded = Recorded(json.loads(history.raw(span.parts["output"]).data), 0)
            replay.replies[span.head["site"], span.head["digest"]].append(recorded)
