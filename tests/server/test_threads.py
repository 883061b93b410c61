from uuid import uuid4

import pytest
from langgraph_sdk.errors import ConflictError, NotFoundError, UnprocessableEntityError

from tests.support.waiting import until


def test_create_get_update_search_count_and_delete(sdk):
    tag, own_id = str(uuid4()), str(uuid4())
    first = sdk.threads.create(metadata={"tag": tag, "n": 1}, thread_id=own_id)
    second = sdk.threads.create(metadata={"tag": tag, "n": 2})
    assert (first["thread_id"], first["status"], first["values"]) == (own_id, "idle", None)
    with pytest.raises(ConflictError):
        sdk.threads.create(thread_id=own_id)
    assert sdk.threads.create(thread_id=own_id, if_exists="do_nothing")["metadata"]["n"] == 1
    assert sdk.threads.update(own_id, metadata={"n": 3})["metadata"] == {"tag": tag, "n": 3}
    sdk.runs.wait(own_id, "steps", input={})
    sdk.runs.wait(second["thread_id"], "asks", input={})

    def found(**wanted):
        threads = sdk.threads.search(metadata={"tag": tag}, **wanted)
        assert sdk.threads.count(metadata={"tag": tag}, **wanted) == len(threads)
        return [each["thread_id"] for each in threads]

    assert found() == [second["thread_id"], own_id]
    assert found(status="interrupted") == [second["thread_id"]]
    assert found(values={"log": ["c"]}) == [own_id]
    page = sdk.threads.search(metadata={"tag": tag}, sort_order="asc", limit=1, offset=1, select=["thread_id"])
    assert page == [{"thread_id": second["thread_id"]}]
    [[asked]] = sdk.threads.get(second["thread_id"])["interrupts"].values()
    assert asked["value"] == "first?"

    sdk.threads.delete(own_id)
    with pytest.raises(NotFoundError):
        sdk.threads.get(own_id)
    sdk.threads.create(thread_id=own_id)
    assert sdk.runs.wait(own_id, "steps", input={}) == {"log": ["a", "b", "c"]}


def test_deleting_a_thread_stops_its_runs(site, sdk, thread):
    sdk.runs.create(thread, "steps", input={"hold": "b"})
    sdk.runs.create(thread, "steps", input={})
    until(lambda: site.count("b"))
    sdk.threads.delete(thread)
    assert not site.rows("SELECT 1 FROM swarm_runs WHERE thread_id = %s", [thread])
    assert not site.rows("SELECT 1 FROM swarm_journal WHERE thread_id = %s AND kind = 'checkpoint'", [thread])


def test_state_history_update_and_fork(sdk, thread):
    assert sdk.threads.get_state(thread)["values"] == {}
    sdk.runs.wait(thread, "steps", input={}, interrupt_before=["c"])
    state = sdk.threads.get_state(thread)
    assert (state["values"], state["next"], state["tasks"][0]["name"]) == ({"log": ["a", "b"]}, ["c"], "c")

    updated = sdk.threads.update_state(thread, {"log": ["by hand"]})
    assert sdk.threads.get_state(thread)["checkpoint"] == updated["checkpoint"]
    assert sdk.runs.wait(thread, "steps") == {"log": ["a", "b", "by hand", "c"]}

    history = sdk.threads.get_history(thread)
    assert [each["metadata"]["step"] for each in history] == [4, 3, 2, 1, 0, -1]
    for before in (history[1]["checkpoint"], {"configurable": history[1]["checkpoint"]}):
        assert sdk.threads.get_history(thread, limit=2, before=before) == history[2:4]
    assert sdk.threads.get_history(thread, metadata={"source": "update"}) == [history[1]]
    after_a = history[3]["checkpoint"]
    assert sdk.threads.get_state(thread, after_a)["values"] == {"log": ["a"]}
    assert sdk.threads.get_state(thread, checkpoint_id=after_a["checkpoint_id"], select=["next"]) == {"next": ["b"]}
    assert sdk.runs.wait(thread, "steps", checkpoint=after_a) == {"log": ["a", "b", "c"]}
    with pytest.raises(NotFoundError, match="no checkpoint"):
        sdk.runs.create(thread, "steps", checkpoint_id=str(uuid4()))
    with pytest.raises(UnprocessableEntityError, match="nowhere"):
        sdk.threads.update_state(thread, {}, as_node="nowhere")


def test_a_copy_resumes_apart_from_its_source(sdk, thread):
    sdk.runs.wait(thread, "asks", input={})
    copy = sdk.threads.copy(thread)
    assert copy["status"] == "interrupted"
    for each, answer in [(thread, "one"), (copy["thread_id"], "other")]:
        sdk.runs.wait(each, "asks", command={"resume": answer})
        assert sdk.runs.wait(each, "asks", command={"resume": 2}) == {"log": [answer, 2]}


def test_supersteps_and_pruning(sdk):
    steps = [{"updates": [{"values": {"log": [name]}, "as_node": name}]} for name in "ab"]
    thread = sdk.threads.create(graph_id="steps", supersteps=steps)["thread_id"]
    assert sdk.runs.wait(thread, "steps") == {"log": ["a", "b", "c"]}
    assert sdk.threads.prune([thread], strategy="keep_latest") == {"pruned_count": 1}
    assert [each["values"] for each in sdk.threads.get_history(thread)] == [{"log": ["a", "b", "c"]}]


def test_a_subgraphs_state(sdk, thread):
    sdk.runs.wait(thread, "nested", input={"hold": "ask"})
    [task] = sdk.threads.get_state(thread, subgraphs=True)["tasks"]
    assert task["state"]["next"] == ["inner"]
    assert sdk.threads.get_state(thread, sdk.threads.get_state(thread)["tasks"][0]["checkpoint"])["next"] == ["inner"]
    assert sdk.runs.wait(thread, "nested", command={"resume": "yes"})["anything"] == "yes"


@pytest.mark.slow
def test_the_latest_turn_is_the_last_one_though_its_workers_clock_is_behind(bare_site):
    site = bare_site
    site.server()
    sdk, on_time = site.sdk(), site.worker()
    thread = sdk.threads.create()["thread_id"]
    sdk.runs.wait(thread, "turns", input={"anything": "1"})
    on_time.terminate()
    on_time.wait()
    site.worker(CLOCK_BEHIND="3600")
    sdk.runs.wait(thread, "turns", input={"anything": "2"})
    log = ["1 begins", "1 ends", "2 begins", "2 ends"]
    history = sdk.threads.get_history(thread)
    assert history[0]["values"]["log"] == sdk.threads.get_state(thread)["values"]["log"] == log
    ids = [each["checkpoint"]["checkpoint_id"] for each in history]
    assert ids[0] < ids[-1], "by their ids, the first turn would count as the latest"


def test_one_idempotency_key_never_merges_different_threads(sdk, thread):
    same = {"headers": {"Idempotency-Key": str(uuid4())}}
    made = [
        created := sdk.threads.create(**same),
        sdk.runs.create(None, "steps", input={}, on_completion="delete", **same),
        sdk.threads.copy(created["thread_id"], **same),
        sdk.threads.copy(thread, **same),
    ]
    assert len({each["thread_id"] for each in made}) == 4


def test_a_refused_create_or_copy_leaves_no_thread(sdk):
    tag = {"tag": str(uuid4())}
    steps = [{"updates": [{"values": {"log": [name]}, "as_node": name}]} for name in ("a", "no such node")]
    with pytest.raises(UnprocessableEntityError, match="no such node"):
        sdk.threads.create(graph_id="steps", metadata=tag, supersteps=steps)
    assert sdk.threads.count(metadata=tag) == 0
    with pytest.raises(NotFoundError, match="retired"):
        sdk.threads.copy(sdk.threads.create(graph_id="retired", metadata=tag)["thread_id"])
    assert sdk.threads.count(metadata=tag) == 1


def test_the_state_cannot_change_under_a_pending_approval(sdk, thread):
    sdk.runs.wait(thread, "script", input={"first": [["ask", "one"]], "second": []})
    with pytest.raises(ConflictError, match="paused"):
        sdk.threads.update_state(thread, {"log": ["changed"]})
    [decision] = sdk.runs.wait(thread, "script", command={"resume": True})["log"]
    assert "approved" in str(decision)


def test_nan_is_null_on_the_wire(sdk, thread):
    assert sdk.runs.wait(thread, "measures", input={})["anything"] == [None]
    assert sdk.threads.get(thread)["values"]["anything"] == [None]


def test_a_run_shows_only_its_graphs_output_schema(sdk):
    assert list(sdk.runs.wait(None, "measures", input={})) == ["anything"]
    assert "private" not in str(list(sdk.runs.stream(None, "measures", input={}, stream_mode=["values", "updates"])))


@pytest.mark.parametrize("graph", ["asks", "nested"])
def test_an_answer_counts_after_update_state(sdk, thread, graph):
    sdk.runs.wait(thread, graph, input={"hold": "ask"} if graph == "nested" else {})
    state = sdk.threads.get_state(thread, subgraphs=True)
    paused = state["tasks"][0]["state"] or state
    sdk.threads.update_state(thread, {"log": ["edited"]}, checkpoint=paused["checkpoint"])
    outcome = sdk.runs.wait(thread, graph, command={"resume": "yes"})
    if graph == "asks":
        assert outcome["__interrupt__"][0]["value"] == "second?"
    else:
        assert outcome == {"hold": "ask", "anything": "yes", "log": ["edited", "after"]}


def test_a_retry_goes_on_from_an_edited_state(site, sdk, thread):
    run_id = sdk.runs.create(thread, "raises", input={"log": ["input"]})["run_id"]
    sdk.runs.join(thread, run_id)
    sdk.threads.update_state(thread, {"log": ["by hand"]}, as_node="fail")
    site.http().post(f"/runs/{run_id}/retry").raise_for_status()
    assert sdk.runs.join(thread, run_id) == {"log": ["input", "a", "by hand"]}


def test_a_client_cannot_say_who_it_is(sdk):
    config = {"configurable": {"langgraph_auth_user": {"identity": "someone else"}}}
    assert "someone else" not in str(list(sdk.runs.stream(None, "steps", input={}, config=config, stream_mode="debug")))
