"""One case for each row of docs/guarantees.md. A real worker kills itself at that point, and another recovers."""

import signal

import pytest

from tests.durable.conftest import DURABLE
from tests.support.waiting import until

LEASE = {"SWARM_LEASE_SECONDS": "1"}


@pytest.fixture
def crash(office):
    def crash(point, first, second=(), before_death=lambda run_id: None):
        victim = office.worker(DIE_AT=point, **LEASE)
        run_id = office.play(first, second)
        before_death(run_id)
        assert victim.wait(60) == -signal.SIGKILL
        office.worker()
        return run_id

    return crash


def keys(office):
    return [event for event, _ in office.witnessed() if event.startswith("key")]


def test_in_a_node_before_an_effect(office, crash):
    assert office.log(crash("node", [["die_at", "node"], ["send", "x"]])) == ["x"]
    assert office.count("sent x") == 1


def test_in_a_node_after_an_effect_and_a_transaction(office, crash):
    assert office.log(crash("node", [["send", "x"], ["book", "x"], ["die_at", "node"]])) == ["x", 1]
    assert (office.count("sent x"), office.rows("SELECT * FROM ledger")) == (1, [("x",)])


def test_in_an_idempotent_effect(office, crash):
    assert office.log(crash("after sending", [["send_idempotent", "x"]])) == ["x"]
    first, second = keys(office)
    assert first == second


def test_in_a_reconciled_effect_that_arrived(office, crash):
    assert office.log(crash("after sending", [["send_reconciled", "x"]])) == ["found"]
    assert office.count("sent x") == 1


def test_in_a_reconciled_effect_that_did_not_arrive(office, crash):
    run_id = crash("before sending", [["send_reconciled", "x"]])
    [item] = office.asked(run_id)
    assert office.count("sent x") == 0
    office.swarm("resolve", item.id, "--not-performed")
    assert office.log(run_id) == ["x"]
    assert keys(office) == [f"key {item.request['key']}"]


def test_in_a_plain_effect(office, crash):
    assert [item.kind for item in office.asked(crash("after sending", [["send", "x"]]))] == ["effect"]
    assert office.count("sent x") == 1


def test_after_a_value_is_reserved_and_before_the_intent(office, crash):
    assert office.log(crash("after swarm.durable.once_per:_find_or_make", [["send_once", "x"]])) == ["x"]
    assert office.count("sent x") == 1


def test_in_a_transaction(office, crash):
    assert office.log(crash("in the transaction", [["book", "x"]])) == [1]
    assert office.rows("SELECT * FROM ledger") == [("x",)]


@pytest.mark.parametrize("when", ["before", "after"])
def test_while_pausing(office, crash, when):
    run_id = crash(f"{when} swarm.runtime.waits:publish", [["ask", "pay?"]])
    [item] = office.asked(run_id)
    office.call(office.desk.approve(item.id))
    assert office.log(run_id) == ["approved"]


@pytest.mark.parametrize("when", ["before", "after"])
def test_while_taking_up_a_decision(office, crash, when):
    def approve(run_id):
        office.call(office.desk.approve(office.asked(run_id)[0].id))

    run_id = crash(f"{when} swarm.runtime.waits:deliver", [["ask", "pay?"]], before_death=approve)
    assert office.log(run_id) == ["approved"]


def test_after_starting_children(office, crash):
    run_id = crash("after swarm.runtime.waits:publish", [["delegate", "square", [{"n": 2}, {"n": 3}]]])
    assert office.log(run_id) == [[{"n": 4}, {"n": 9}]]
    assert office.rows("SELECT count(*) FROM swarm_runs") == [(3,)]


def test_in_a_step_that_changed_the_vault(office, crash):
    run_id = crash("node", [["fact", "kept", 1]], [["facts"], ["fact", "staged", 2], ["die_at", "node"]])
    assert office.log(run_id) == [{"kept": 1}]


def test_while_holding_a_place_under_a_limit(office):
    victim = office.worker(**LEASE)
    run_ids = [office.play([["hold_place", "go"]]) for _ in range(3)]
    until(lambda: office.count("in") == 3)
    victim.kill()
    office.open_gate("go")
    office.worker()
    assert [office.log(run_id) for run_id in run_ids] == [[]] * 3


def test_after_the_result(office, crash):
    run_id = crash("before swarm.runtime.queue:Queue.release", [["witness", "ran"], ["raise_once", "x"]])
    assert (office.finish(run_id)[0].status, office.count("ran")) == ("error", 1)


@pytest.mark.slow
def test_a_run_that_keeps_killing_its_worker_is_parked_and_its_neighbours_are_not(office):
    worker = office.worker(**LEASE)
    neighbours = [office.play([["witness", "waiting"], ["gate", "after"]]) for _ in range(3)]
    until(lambda: office.count("waiting") == 3)
    poison, deaths = office.play([["die"]]), 0
    while True:
        until(lambda worker=worker: worker.poll() is not None or office.run(poison).status == "parked")
        if worker.poll() is None:
            break
        if (deaths := deaths + 1) == 6:
            office.open_gate("after")  # they have now died beside it as often as it has
        worker = office.spawn("worker", "--config", DURABLE, **LEASE)
    assert deaths == 7
    assert [office.log(run_id) for run_id in neighbours] == [[]] * 3
