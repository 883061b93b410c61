"""Real workers are killed, frozen, blocked, drained and cut off."""

import itertools
import random
import signal
import time

import pytest

from tests.support.proxy import Proxy
from tests.support.waiting import until

SHORT_LEASE = {"SWARM_LEASE_SECONDS": "2"}


def events(fleet):
    return [event for event, _ in fleet.witnessed()]


def outlive_leases(fleet, watcher, count=2):
    """Returns once the watcher has had the time to revoke anyone `count` times over."""
    start = fleet.lease_of(watcher).beat
    until(lambda: fleet.lease_of(watcher).beat > start + 10 * count)


def test_after_sigkill_another_worker_goes_on_within_the_lease_plus_5_seconds(fleet):
    first = fleet.worker()
    run_id = fleet.start("steps", {"log": ["input"], "hold": "b"})
    until(lambda: fleet.witnessed("b"))
    second = fleet.worker()
    lease = fleet.lease_of(first).seconds
    first.kill()
    until(lambda: ("b", second.pid) in fleet.witnessed(), seconds=lease + 5)
    fleet.open_gate("b")
    run, result = fleet.finish(run_id)
    assert (run.attempts, result.values["log"]) == (2, ["input", "a", "b", "c"])
    assert events(fleet) == ["a", "b", "b", "c"]


@pytest.mark.parametrize("thaw_before_takeover", [False, True])
def test_a_frozen_worker_commits_nothing_more_and_registers_anew(fleet, sql, tmp_path, thaw_before_takeover):
    frozen = fleet.worker(**SHORT_LEASE)
    old_lease = fleet.lease_of(frozen).lease_id
    run_id = fleet.start("steps", {"block": "b"})  # so that it wakes up in the node, and tries to commit
    until(lambda: fleet.witnessed("b"))
    # A rescuer that does not serve the graph appends nothing: then only the lease can stop the frozen one.
    (tmp_path / "none.json").write_text('{"graphs": {}}')
    fleet.worker(*[tmp_path / "none.json"] * thaw_before_takeover, **SHORT_LEASE)
    frozen.send_signal(signal.SIGSTOP)
    until(lambda: not fleet.lease_of(frozen))
    written = sql("SELECT seq FROM swarm_journal WHERE attempt = 1 ORDER BY seq")
    fleet.open_gate("b")
    if not thaw_before_takeover:
        fleet.finish(run_id)
    frozen.send_signal(signal.SIGCONT)

    assert until(lambda: fleet.lease_of(frozen)).lease_id != old_lease
    assert fleet.finish(run_id)[1].values["log"] == ["a", "b", "c"]
    assert sql("SELECT seq FROM swarm_journal WHERE attempt = 1 ORDER BY seq") == written
    assert events(fleet).count("c") == 1


def test_a_node_that_blocks_the_event_loop_keeps_its_lease(fleet):
    fleet.worker(**SHORT_LEASE)
    run_id = fleet.start("steps", {"block": "b"})
    until(lambda: fleet.witnessed("b"))
    outlive_leases(fleet, fleet.worker(**SHORT_LEASE))
    fleet.open_gate("b")
    assert fleet.finish(run_id)[0].attempts == 1
    assert events(fleet) == ["a", "b", "c"]


@pytest.mark.slow
def test_a_20_second_database_stall_causes_no_takeover(fleet, proxy):
    env = {"SWARM_DATABASE_URL": fleet.service_url(proxy.url), "SWARM_LEASE_SECONDS": "10"}
    workers = [fleet.worker(**env), fleet.worker(**env)]
    leases = [fleet.lease_of(worker).lease_id for worker in workers]
    run_ids = [fleet.start("steps", {"hold": "b"}) for _ in range(10)]
    until(lambda: len(fleet.witnessed("b")) == 10)
    proxy.stall()
    fleet.open_gate("b")
    time.sleep(20)  # the fault itself
    proxy.flow()
    assert [fleet.finish(run_id)[0].attempts for run_id in run_ids] == [1] * 10
    outlive_leases(fleet, workers[0], count=0.3)
    assert [fleet.lease_of(worker).lease_id for worker in workers] == leases
    assert len(fleet.witnessed()) == 30


def test_a_worker_that_is_first_back_from_an_outage_waits_a_full_lease(fleet, proxy, url):
    with Proxy(url) as slower:
        early = fleet.worker(SWARM_DATABASE_URL=fleet.service_url(proxy.url), SWARM_LEASE_SECONDS="4")
        late = fleet.worker(SWARM_DATABASE_URL=fleet.service_url(slower.url), SWARM_LEASE_SECONDS="4")
        lease_id = fleet.lease_of(late).lease_id
        slower.stall()
        outlive_leases(fleet, early, count=0.1)  # so that it has seen the other's last beat
        proxy.stall()
        time.sleep(5)  # the fault itself
        proxy.flow()
        outlive_leases(fleet, early, count=0.2)
        slower.flow()
        assert fleet.lease_of(late).lease_id == lease_id


def test_sigterm_finishes_the_step_and_hands_the_run_on(fleet):
    leaving = fleet.worker()
    run_id = fleet.start("steps", {"hold": "b"})
    until(lambda: fleet.witnessed("b"))
    staying = fleet.worker()
    leaving.terminate()
    until(lambda: "Draining" in (fleet.folder / "worker-0.log").read_text())
    fleet.open_gate("b")
    assert leaving.wait() == 0
    assert fleet.lease_of(leaving) is None
    assert fleet.finish(run_id)[1].values["log"] == ["a", "b", "c"]
    assert fleet.witnessed() == [("a", leaving.pid), ("b", leaving.pid), ("c", staying.pid)]


def test_a_step_that_outlasts_the_drain_is_queued_again(fleet):
    leaving = fleet.worker(SWARM_DRAIN_SECONDS="0.2")
    run_id = fleet.start("steps", {"hold": "b"})
    until(lambda: fleet.witnessed("b"))
    leaving.terminate()
    assert leaving.wait() == 0
    assert fleet.run(run_id).status == "pending"


def crash_at(fleet, sql, run_id, *deletions):
    """Puts a run that has ended back to how a crash would have left it, and lets a worker recover it."""
    for condition in deletions:
        sql(f"DELETE FROM swarm_journal WHERE {condition}")
    fleet.call(fleet.db.execute("UPDATE swarm_runs SET status = 'pending', released = 0 WHERE run_id = %s", [run_id]))
    return fleet.finish(run_id)


@pytest.mark.parametrize("lost", ["checkpoint", "writes"])
def test_recovery_is_the_same_whichever_of_a_steps_records_landed(fleet, sql, lost):
    fleet.worker()
    run_id = fleet.start("steps", {"log": ["input"]})
    fleet.finish(run_id)
    [(last,)] = sql("SELECT max(seq) FROM swarm_journal WHERE kind = %s", [lost])
    _, result = crash_at(fleet, sql, run_id, f"seq = {last}", "kind = 'result'")
    assert result.values["log"] == ["input", "a", "b", "c"]
    assert events(fleet) == ["a", "b", "c"]


def test_a_recorded_failure_is_not_run_again(fleet, sql):
    fleet.worker()
    run_id = fleet.start("raises", {})
    fleet.finish(run_id)
    records = sql("SELECT count(*) FROM swarm_journal")
    assert crash_at(fleet, sql, run_id)[0].status == "error"
    assert sql("SELECT count(*) FROM swarm_journal") == records


@pytest.mark.parametrize("graph", ["stops_before", "stops_after"])
def test_a_crash_does_not_carry_a_run_past_a_breakpoint(fleet, sql, graph):
    fleet.worker()
    run_id = fleet.start(graph, {}, thread_id="t")
    assert fleet.finish(run_id)[0].status == "interrupted"
    assert crash_at(fleet, sql, run_id, "kind = 'result'")[0].status == "interrupted"
    assert events(fleet) == ["a"]
    assert fleet.finish(fleet.start(graph, None, thread_id="t"))[1].values["log"] == ["a", "b", "c"]


def test_an_answer_that_is_sent_again_does_not_answer_the_next_question(fleet, sql):
    fleet.worker()
    fleet.finish(fleet.start("asks", {}, thread_id="t"))
    run_id = fleet.call(fleet.runs.resume("asks", "yes", thread_id="t"))
    fleet.finish(run_id)
    run, result = crash_at(fleet, sql, run_id, f"kind = 'result' AND ref = '{run_id}'")
    assert (run.status, result.interrupts[0]["value"]) == ("interrupted", "second?")


def test_lost_replies_to_any_statement_lose_and_repeat_nothing(fleet, proxy):
    for _ in range(2):
        fleet.worker(SWARM_DATABASE_URL=fleet.service_url(proxy.url))
    chance, sent = random.Random(7), itertools.count()
    proxy.lose_reply_to = lambda _: next(sent) < 600 and chance.random() < 0.05
    run_ids = []
    while proxy.lost_replies < 15:
        batch = [fleet.start("steps", {}) for _ in range(10)]
        assert all(fleet.finish(run_id)[1].values["log"] == ["a", "b", "c"] for run_id in batch)
        run_ids += batch
    assert len(fleet.witnessed()) == 3 * len(run_ids)


@pytest.mark.parametrize("runs", [60, pytest.param(1500, marks=pytest.mark.slow)])
def test_runs_end_right_while_workers_die_at_random(fleet, sql, runs):
    workers = [fleet.worker(SWARM_SLOTS="20", **SHORT_LEASE) for _ in range(2)]
    chance, run_ids = random.Random(1), []
    while len(run_ids) < runs:
        before = len(fleet.witnessed())
        run_ids += [fleet.start("steps", {"log": ["input"]}) for _ in range(60)]
        until(lambda before=before: len(fleet.witnessed()) > before + 30)
        workers.pop(chance.randrange(2)).kill()
        workers.append(fleet.worker(SWARM_SLOTS="20", **SHORT_LEASE))
    assert all(fleet.finish(run_id)[1].values["log"] == ["input", "a", "b", "c"] for run_id in run_ids)
    assert sql("SELECT count(*) FROM swarm_journal WHERE kind = 'result'") == [(len(run_ids),)]
