import random

import pytest
from langgraph.graph import START, StateGraph

from swarm import SwarmSaver, effect, transaction
from swarm.errors import BadInput, Conflict, SwarmError
from tests.support.graphs import Log, thread
from tests.support.waiting import until


@pytest.mark.parametrize(
    ("graph", "action"),
    [("script", "send"), ("sync_script", "send_sync"), ("nested_script", "send"), ("functional", "send")],
)
def test_work_before_an_interrupt_is_not_repeated(staffed, graph, action):
    run, _ = staffed.finish(staffed.play([[action, "mail"], [action, "mail"], ["interrupt", "go?"]], graph=graph))
    assert run.status == "interrupted", run.error
    assert staffed.log(staffed.call(staffed.runs.resume(graph, "yes", thread_id=run.thread_id))) == [
        "mail",
        "mail",
        "yes",
    ]
    assert staffed.count("sent mail") == 2


class Script(Log):
    first: list
    second: list


def test_work_is_not_repeated_after_a_manual_update(staffed):
    run, _ = staffed.finish(staffed.play([], [["send", "mail"], ["interrupt", "go?"]]))
    with SwarmSaver.from_conn_string(staffed.url) as saver:
        same_shape = (
            StateGraph(Script)
            .add_sequence([(name, lambda state: {}) for name in ("one", "two")])
            .add_edge(START, "one")
            .compile(saver)
        )
        same_shape.update_state(thread(run.thread_id), {"log": ["edited"]}, as_node="one")
    assert staffed.finish(staffed.start("script", None, thread_id=run.thread_id))[0].status == "interrupted"
    resumed = staffed.call(staffed.runs.resume("script", "yes", thread_id=run.thread_id))
    assert (staffed.log(resumed), staffed.count("sent mail")) == (["edited", "mail", "yes"], 1)


def test_a_retried_node_gets_the_recorded_results_in_any_order(staffed):
    assert staffed.log(staffed.play([["at_once", "a", "b", "c"], ["retry_node_once"]])) == [["a", "b", "c"]]
    assert [staffed.count(f"sent {text}") for text in "abc"] == [1, 1, 1]


def test_a_repeat_with_other_arguments_is_refused(staffed):
    run, _ = staffed.finish(staffed.play([["send_the_time"], ["retry_node_once"]]))
    assert "send is on record for this step with other arguments" in run.error
    assert len(staffed.witnessed()) == 2  # one sending and its key


def test_an_exception_leaves_the_outcome_unknown_unless_it_says_otherwise(staffed):
    assert staffed.log(staffed.play([["send", "declined"]], retries=1)) == ["declined"]
    run_id = staffed.play([["send", "flaky"]])
    [item] = staffed.asked(run_id)
    assert (staffed.run(run_id).status, item.request["arguments"]) == ("parked", {"text": "flaky"})
    staffed.swarm("resolve", item.id, "--result", '"not a receipt"')
    assert [again.id for again in staffed.asked(run_id)] == [item.id]
    staffed.swarm("resolve", item.id, "--result", '{"text": "it had gone"}')
    assert staffed.log(run_id) == ["it had gone"]
    assert staffed.count("sent flaky") == 1


def test_per_holds_across_simultaneous_runs_and_deleted_threads(staffed):
    run_ids = [staffed.play([["send_once", "claim 1", 5]]) for _ in range(20)]
    assert [staffed.log(run_id) for run_id in run_ids] == [["claim 1"]] * 20
    staffed.swarm("prune", "--older-than", "0s", "--delete")
    assert staffed.log(staffed.play([["send_once", "claim 1", 5]])) == ["claim 1"]
    assert "other arguments" in staffed.finish(staffed.play([["send_once", "claim 1", 6]]))[0].error
    assert staffed.count("sent claim 1") == 1


def test_per_is_freed_by_a_refusal_and_not_by_an_unknown_outcome(staffed):
    assert staffed.finish(staffed.play([["send_once", "declined", 1]]))[0].status == "error"
    assert staffed.log(staffed.play([["send_once", "declined", 2]])) == ["declined"]

    first = staffed.play([["send_once", "flaky"]])
    staffed.asked(first)
    second = staffed.play([["send_once", "flaky"]])
    staffed.call(staffed.desk.resolve(staffed.asked(second)[0].id, performed=True, result={"text": "by hand"}))
    assert staffed.log(second) == staffed.log(staffed.play([["send_once", "flaky"]])) == ["by hand"]
    assert staffed.count("sent flaky") == 1


def test_a_result_of_the_wrong_type_comes_back_with_the_reason(staffed):
    [item] = staffed.asked(run_id := staffed.play([["send", "flaky"]]))
    assert list(item.request) == ["effect", "key", "arguments"]
    staffed.call(staffed.desk.resolve(item.id, performed=True, result={"txet": "by hand"}))
    [item] = staffed.asked(run_id)
    assert "text: Field required" in item.request["objection"]
    staffed.call(staffed.desk.resolve(item.id, performed=True, result={"text": "by hand"}))
    assert (staffed.log(run_id), staffed.count("sent flaky")) == (["by hand"], 1)


def test_a_runs_own_refusal_does_not_clear_anothers_send(staffed):
    refused, _ = staffed.finish(staffed.play([["send_once", "declined, then flaky"]]))
    [unknown] = staffed.asked(staffed.play([["send_once", "declined, then flaky"]]))
    staffed.call(staffed.runs.retry(refused.run_id))
    [also_unknown] = staffed.asked(refused.run_id)
    assert staffed.count("sent declined, then flaky") == 1

    # Both are cleared on the same evidence. The first sends and hears nothing, so the second's clearance is stale.
    (staffed.folder / "seen-flaky").unlink()
    staffed.call(staffed.desk.resolve(unknown.id, performed=False))
    staffed.asked(unknown.run_id)
    staffed.call(staffed.desk.resolve(also_unknown.id, performed=False))
    staffed.asked(refused.run_id)
    assert staffed.count("sent declined, then flaky") == 2


def test_a_loop_in_the_node_tries_again_with_the_same_key(staffed):
    assert staffed.log(staffed.play([["try_twice", "flaky"]])) == ["flaky"]
    first, second = [event for event, _ in staffed.witnessed() if event.startswith("key")]
    assert first == second


def test_a_call_that_was_given_up_on_is_joined_by_the_next_try(staffed):
    run_id = staffed.play([["give_up_and_try_again"]])
    until(lambda: staffed.count("sending"))
    staffed.open_gate("give up")
    until(lambda: staffed.count("trying again"))
    staffed.open_gate("slow")
    assert (staffed.log(run_id), staffed.count("sent slow")) == (["slow"], 1)


def test_a_refusal_that_the_node_acted_on_is_replayed(staffed):
    assert staffed.log(staffed.play([["card_or_bank"], ["retry_node_once"]])) == ["bank"]
    assert (staffed.count("sent bank"), staffed.count("sent declined")) == (1, 0)


def test_a_retry_policy_around_a_subgraph_repeats_nothing(staffed):
    run_id = staffed.play([["send", "x"], ["book", "retried"]], [["raise_once", "later"]], graph="retried_script")
    assert staffed.log(run_id)[0] == "x"
    assert (staffed.count("sent x"), len(staffed.rows("SELECT 1 FROM ledger WHERE entry = 'retried'"))) == (1, 1)


def test_new_input_does_not_strand_a_step_that_has_acted(staffed):
    failed, _ = staffed.finish(staffed.play([["send", "x"], ["raise_once", "a"]]))
    with pytest.raises(Conflict, match="half done"):
        staffed.play([], thread_id=failed.thread_id)
    assert staffed.log(staffed.play([], thread_id=failed.thread_id, abandon=True)) == []


def test_a_timeout_lets_an_effect_that_is_under_way_finish(staffed):
    run_id = staffed.play([["send", "slow"]], timeout=2)
    until(lambda: staffed.count("sending"))
    other = staffed.play([["gate", "never"]], timeout=2)
    staffed.finish(other)
    staffed.open_gate("slow")
    assert staffed.finish(run_id)[0].status == "timeout"
    staffed.call(staffed.runs.retry(run_id))
    assert (staffed.log(run_id), staffed.count("sent slow")) == (["slow"], 1)


def test_misuse_gets_a_clear_error(staffed):
    assert "checkpointer=False" in staffed.finish(staffed.play([["send", "x"]], graph="unstored_script"))[0].error
    assert "Make it async" in staffed.finish(staffed.play([["send_sync", "x"]]))[0].error
    assert staffed.witnessed() == []
    with pytest.raises(BadInput, match="`key`"):
        effect(idempotent=True)(lambda text: None)
    with pytest.raises(BadInput, match="no parameter 'claim'"):
        effect(per="claim")(lambda text: None)
    with pytest.raises(BadInput, match="`db`"):
        transaction(lambda db: None)
    with pytest.raises(SwarmError, match="only inside a run"):
        effect(lambda: None)()


@pytest.mark.parametrize(("graph", "action"), [("script", "book"), ("sync_script", "book_sync")])
def test_transactions_commit_once_through_conflicts_and_lost_replies(office, proxy, graph, action):
    office.worker(SWARM_DATABASE_URL=office.service_url(proxy.url))
    chance = random.Random(3)
    # Under TLS the commit cannot be told from the rest, so any short message may be the one.
    is_commit = (lambda sent: len(sent) < 60) if office.admin.is_cockroach else (lambda sent: b"COMMIT" in sent)
    proxy.lose_reply_to = lambda sent: is_commit(sent) and chance.random() < 0.3
    run_ids = [office.play([[action, f"entry {n}"]], graph=graph) for n in range(40)]
    assert sorted(office.log(run_id)[0] for run_id in run_ids) == list(range(1, 41))
    assert office.rows("SELECT count(*), count(DISTINCT entry) FROM ledger") == [(40, 40)]
    assert proxy.lost_replies >= 3


def test_a_transaction_that_raises_leaves_nothing(staffed):
    assert staffed.finish(staffed.play([["book", "invalid"]]))[0].error == "ValueError: invalid"
    assert staffed.rows("SELECT * FROM ledger WHERE entry = 'invalid'") == []
