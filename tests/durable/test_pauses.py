"""Approvals and children."""

import asyncio

import pytest

from swarm.errors import BadInput, Conflict, ThreadBusy
from swarm.runtime.inbox import Inbox
from tests.support.fleet import refusal
from tests.support.waiting import until


@pytest.mark.parametrize("graph", ["script", "sync_script", "nested_script"])
def test_an_approval_records_who_decided_when_and_on_what(staffed, graph):
    run_id = staffed.play([["ask", {"cents": 5}], ["ask", "again?"]], graph=graph)
    [item] = staffed.asked(run_id)
    assert staffed.run(run_id).status == "paused"
    with pytest.raises(ThreadBusy):
        staffed.play([], thread_id=item.thread_id)
    decided = staffed.call(staffed.desk.approve(item.id, "fine"))
    assert (decided.decided_by, decided.request, decided.answer) == ("local", {"cents": 5}, "fine")
    assert decided.decided_at > decided.created_at
    staffed.call(staffed.desk.reject(staffed.asked(run_id)[0].id))
    assert staffed.log(run_id) == ["approved", "rejected"]


def test_the_commands(staffed):
    paused = staffed.json("run", "script", "--input", '{"first": [["ask", "[b]pay?"]]}', "--wait")
    [item] = [item for item in staffed.json("inbox") if item["run_id"] == paused["run_id"]]
    assert (paused["status"], paused["interrupts"][0]["id"]) == ("paused", item["id"])
    assert "[b]pay?" in staffed.swarm("inbox").stdout
    assert "approve or reject" in refusal("resolve", item["id"], "--not-performed", env=staffed.env)
    assert "rejected by local" in staffed.swarm("reject", item["id"], "--note", "no").stdout
    assert "already rejected by local" in refusal("approve", item["id"], env=staffed.env)
    assert item["id"] in staffed.swarm("inbox", "--all").stdout


def test_of_twenty_simultaneous_decisions_one_wins(staffed):
    run_id = staffed.play([["ask", "pay?"], ["send", "money"]])
    [item] = staffed.asked(run_id)
    desks = [Inbox(staffed.db, staffed.runs.user._replace(name=f"reviewer {n}")) for n in range(20)]
    decisions = [desk.approve if n % 2 else desk.reject for n, desk in enumerate(desks)]

    async def all_at_once():
        return await asyncio.gather(*(decide(item.id) for decide in decisions), return_exceptions=True)

    outcomes = staffed.call(all_at_once())
    [(winner, won)] = [pair for pair in zip(decisions, outcomes, strict=True) if not isinstance(pair[1], Conflict)]
    assert staffed.call(winner(item.id)) == won
    assert (staffed.log(run_id), staffed.count("sent money")) == ([won.status, "money"], 1)


def test_a_decision_outlives_the_cancelling_of_its_run(office):
    worker = office.worker()
    [item] = office.asked(office.play([["ask", "pay?"]]))
    worker.terminate()
    worker.wait()
    office.call(office.desk.approve(item.id))
    office.call(office.runs.cancel(item.run_id))
    office.worker()
    run_id = office.start("script", None, thread_id=item.thread_id)
    office.reaches(run_id, "success")
    assert office.log(run_id) == ["approved"]


def test_another_tenant_neither_sees_nor_decides(staffed):
    [item] = staffed.asked(staffed.play([["ask", "pay?"]]))
    stranger = Inbox(staffed.db, staffed.runs.user._replace(tenant="other"))
    assert staffed.call(stranger.inbox()) == []
    with pytest.raises(BadInput):
        staffed.call(stranger.approve(item.id))


def test_an_approval_expires(staffed):
    run_id = staffed.play([["ask", "quick?", 0.3]])
    staffed.reaches(run_id, "success")
    assert staffed.log(run_id) == ["expired"]
    [item] = [item for item in staffed.call(staffed.desk.inbox(decided_too=True)) if item.run_id == run_id]
    with pytest.raises(Conflict, match="expired"):
        staffed.call(staffed.desk.approve(item.id))


def test_an_approval_covers_only_the_request_that_was_shown(staffed):
    (staffed.folder / "request").write_text("5 cents")
    run_id = staffed.play([["ask_from_file"]])
    [shown] = staffed.asked(run_id)
    (staffed.folder / "request").write_text("5,000 dollars")
    staffed.call(staffed.desk.approve(shown.id))
    assert [item.request for item in staffed.asked(run_id)] == ["5,000 dollars"]


def test_two_gated_tools_each_get_their_own_answer(staffed):
    run_id = staffed.start("gated_tools", {"messages": []})
    while not (run := staffed.finish(run_id)[0]).has_ended:
        item = staffed.asked(run_id)[0]
        staffed.call((staffed.desk.approve if item.request == {"refund": "ana"} else staffed.desk.reject)(item.id))
    messages = staffed.call(staffed.runs.result(run)).values["messages"]
    assert {message["tool_call_id"]: message["content"] for message in messages[1:]} == {"ana": "ana", "bo": "refused"}
    assert (staffed.count("sent ana"), staffed.count("sent bo")) == (1, 0)


def test_an_approval_and_an_interrupt_in_one_node_do_not_mix(staffed):
    run_id = staffed.play([["ask", "pay?"], ["interrupt", "why?"]])
    staffed.call(staffed.desk.reject(staffed.asked(run_id)[0].id))
    resumed = staffed.call(staffed.runs.resume("script", "approved", thread_id=staffed.finish(run_id)[0].thread_id))
    assert staffed.log(resumed) == ["rejected", "approved"]


def test_a_thousand_children_with_one_slot_to_spare(office):
    office.worker(SWARM_SLOTS="1")
    assert office.log(office.play([["delegate", "square", [{"n": 2}]]])) == [[{"n": 4}]]
    office.worker()
    office.clear()
    [squares] = office.log(office.play([["delegate", "square", [{"n": n} for n in range(1000)]]]))
    assert squares == [{"n": n * n} for n in range(1000)]
    assert len(office.witnessed()) == len({event for event, _ in office.witnessed()}) == 1000


def children(office, run_id):
    return sorted(status for (status,) in office.rows("SELECT status FROM swarm_runs WHERE parent_id = %s", [run_id]))


def test_a_failed_child_cancels_its_siblings_and_raises_in_the_parent(staffed):
    inputs = [{"n": 1, "hold": True}, {"n": "text"}]
    run_id = staffed.play([["delegate", "square", inputs]])
    assert "ended as error: TypeError" in staffed.finish(run_id)[0].error
    assert children(staffed, run_id) == ["cancelled", "error"]
    assert "ended as error" in staffed.log(staffed.play([["catch_failure", inputs]]))[0]
    assert "graph named 'nothing'" in staffed.finish(staffed.play([["delegate", "nothing", [{}]]]))[0].error


def test_cancelling_reaches_grandchildren_and_retrying_brings_them_back(staffed):
    middle = {"first": [["delegate", "square", [{"n": 3, "hold": True}]]]}
    run_id = staffed.play([["delegate", "script", [middle]]])
    until(lambda: staffed.count("square 3"))
    staffed.reaches(run_id, "waiting")
    staffed.swarm("cancel", run_id)
    [(child,)] = staffed.rows("SELECT run_id FROM swarm_runs WHERE parent_id = %s", [run_id])
    assert children(staffed, run_id) == children(staffed, child) == ["cancelled"]
    staffed.open_gate("square")
    staffed.swarm("retry", run_id)
    assert staffed.log(run_id)[0][0]["log"] == [[{"n": 9, "hold": True}]]
