"""Runs on a real worker, through the commands that users type."""

import json

import pytest

from swarm import SwarmSaver
from swarm.errors import BadInput, ThreadBusy, TooLarge
from tests.support.fleet import refusal
from tests.support.graphs import thread
from tests.support.proxy import at_ports
from tests.support.waiting import free_port, until


def test_run_wait_and_list(fleet, sql):
    fleet.worker()
    done = fleet.json("run", "steps", "--input", '{"log": ["é\\u0000"]}', "--wait")
    assert (done["status"], done["values"]) == ("success", {"log": ["é\0", "a", "b", "c"]})
    queued = fleet.json("run", "steps", "--input", '{"hold": "a"}')
    assert queued["status"] in ("pending", "running")
    assert [run["run_id"] for run in fleet.json("runs")] == [queued["run_id"], done["run_id"]]
    assert [run["run_id"] for run in fleet.json("runs", "--status", "success")] == [done["run_id"]]
    assert fleet.json("runs", done["run_id"]) == done
    assert done["run_id"] in fleet.swarm("runs").stdout
    with SwarmSaver.from_conn_string(fleet.url) as saver:
        assert saver.get(thread(done["thread_id"]))["channel_values"]["log"] == done["values"]["log"]


def test_each_tenant_has_its_own_threads_and_runs(fleet, sql):
    fleet.worker()
    _, other = fleet.add_user("visitor", tenant="other")
    ours = fleet.start("steps", {"log": ["ours"]}, thread_id="t")
    theirs = fleet.call(other.wait(fleet.call(other.start("steps", {}, thread_id="t"))))
    assert fleet.finish(ours)[1].values["log"] == ["ours", "a", "b", "c"]
    assert fleet.call(other.result(theirs)).values["log"] == ["a", "b", "c"]
    assert fleet.call(other.recent(10)) == [theirs]
    with pytest.raises(BadInput):
        fleet.call(other.get(ours))


@pytest.mark.slow
def test_two_thousand_runs_are_in_flight_at_once(fleet):
    fleet.worker()
    run_ids = [fleet.start("crowd", {"size": 2000}) for _ in range(2000)]
    assert {fleet.finish(run_id)[0].status for run_id in run_ids} == {"success"}


def test_sync_nodes_get_hundreds_of_threads(fleet):
    fleet.worker()
    run_ids = [fleet.start("crowd", {"size": 200, "sync": True}) for _ in range(200)]
    assert {fleet.finish(run_id)[1].values["log"][-1] for run_id in run_ids} == {"hello"}


def test_a_worker_keeps_to_its_slots(fleet):
    fleet.worker(SWARM_SLOTS="2")
    run_ids = [fleet.start("steps", {"hold": "a"}) for _ in range(6)]
    until(lambda: len(fleet.witnessed("a")) >= 2)
    assert sorted(fleet.run(run_id).status for run_id in run_ids) == ["pending"] * 4 + ["running"] * 2
    fleet.open_gate("a")
    assert {fleet.finish(run_id)[0].status for run_id in run_ids} == {"success"}


def test_a_failure_is_recorded_whatever_its_text_and_frees_the_thread(fleet):
    fleet.worker()
    failed = fleet.swarm("run", "raises", "--thread", "t", "--wait", "--json", check=False)
    assert failed.returncode == 1
    assert json.loads(failed.stdout)["error"] == r"RuntimeError: bad \0 byte \ud800"
    assert fleet.finish(fleet.start("steps", {}, thread_id="t"))[0].status == "success"


def test_a_thread_has_one_active_run(fleet):
    fleet.worker()
    fleet.start("steps", {"hold": "a"}, thread_id="t")
    with pytest.raises(ThreadBusy):
        fleet.start("steps", {}, thread_id="t")


def test_an_interrupt_pauses_a_run_and_resume_answers_it(fleet):
    fleet.worker()
    paused = fleet.json("run", "asks", "--thread", "t", "--wait")
    assert (paused["status"], paused["interrupts"][0]["value"]) == ("interrupted", "first?")
    assert fleet.json("run", "asks", "--thread", "t", "--resume", '"one"', "--wait")["status"] == "interrupted"
    assert fleet.json("run", "asks", "--thread", "t", "--resume", "2", "--wait")["values"] == {"log": ["one", 2]}
    assert "waiting for 0 answers" in refusal("run", "asks", "--thread", "t", "--resume", "3", env=fleet.env)


def test_workers_load_the_projects_types_and_name_the_others(fleet):
    fleet.worker()
    results = {}
    for graph in ("typed", "untyped"):
        fleet.finish(fleet.start(graph, {}, thread_id=graph))
        results[graph] = fleet.finish(fleet.call(fleet.runs.resume(graph, True, thread_id=graph)))[1]
    assert results["typed"].values == {"invoice": {"cents": 5}, "cents": 5}
    assert "'anything' holds a http.HTTPStatus" in results["untyped"].error


def test_results_of_a_chat_do_not_repeat_its_history(fleet, sql):
    fleet.worker()
    for _ in range(40):
        _, result = fleet.finish(fleet.start("chat", {"messages": ["hi"]}, thread_id="t"))
    assert len(result.values["messages"]) == 80
    assert sql("SELECT sum(length(body)) FROM swarm_journal")[0][0] < 8 * len(json.dumps(result.values))


def test_bad_input_gets_one_clear_line(fleet):
    fleet.worker()
    nowhere = {"SWARM_DATABASE_URL": at_ports(fleet.admin_url, free_port())}
    for arguments, env, expected in [
        (["run", "nothing"], {}, "graph named 'nothing'"),
        (["run", "steps", "--input", "{oops"], {}, "not valid JSON"),
        (["run", "steps", "--input", "[" * 5000 + "]" * 5000], {}, "nested"),
        (["runs"], {"SWARM_TOKEN": "swt_wrong"}, "token"),
        (["runs"], nowhere, "Cannot connect to the database"),
        (["runs"], {"SWARM_DATABASE_URL": ""}, "swarm up"),
        (["worker"], {"SWARM_SLOTS": "many"}, "SWARM_SLOTS"),
        (["worker"], nowhere, "Cannot connect to the database"),
    ]:
        assert expected in refusal(*arguments, env=fleet.env | env)
    with pytest.raises(TooLarge):
        fleet.start("steps", {"log": ["x" * (9 << 20)]})


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (None, "Cannot read"),
        ("{oops", "Invalid JSON"),
        ('{"graphs": {"g": "./gone.py:graph"}}', "Graph 'g' did not load"),
        ('{"graphs": {}, "auth": {"path": "./auth.py:auth"}}', "'auth' is not supported"),
        ('{"graphs": {}, "checkpointer": {"ttl": {}}}', "checkpointer.ttl: not supported"),
    ],
)
def test_a_bad_project_gets_one_clear_line(tmp_path, content, expected):
    if content:
        (tmp_path / "langgraph.json").write_text(content)
    assert expected in refusal("worker", "--config", tmp_path / "langgraph.json")
