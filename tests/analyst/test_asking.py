"""The whole graph on a real worker, with a scripted model and the real embedding model."""

import json
import os
import re
import subprocess
import threading

import psycopg
import pytest

from tests.analyst.conftest import FASTEST, WITH_MARKET, Asker, deals, load
from tests.support.fleet import SWARM, refusal
from tests.support.model import obliging
from tests.support.proxy import at_ports
from tests.support.waiting import free_port, until


def ask(fleet, question, memory="refresh", runs=None):
    return Asker(fleet, runs=runs).ask(question, memory)


def test_swarm_ask_shows_progress_and_a_checked_report(company, model):
    done = company.swarm("ask", FASTEST, "--refresh")
    agents = re.findall(r"^  (\w[\w ]+):", done.stderr, re.MULTILINE)
    assert agents == ["memory gateway", "planner", "router", "diagnostics", "SQL specialist", "analyst", "critic"]
    assert "**Verified.**" in done.stdout
    assert "| Birch | 6,000 | 12,000 | 100.0 |" in done.stdout
    assert "```sql" in done.stdout
    answer = company.json("ask", FASTEST, "--refresh")
    assert (answer["verified"], answer["reused"]) == (True, False)
    assert answer["queries"][0]["rows"] == company.json("sql", answer["queries"][0]["sql"])["rows"]
    for request in model.requests:
        assert request["options"]["temperature"] == 0
        assert 0 < request["options"]["num_predict"] <= 400


def test_swarm_ask_names_its_run_and_says_that_it_waits_for_the_model(fleet, model):
    load(fleet, "deals", deals())
    fleet.mcp()
    fleet.worker(**model.env)
    released = threading.Event()
    model.reply = lambda request: released.wait() and obliging(request)
    command, pipe = [*SWARM, "ask", FASTEST, "--json"], subprocess.PIPE
    with subprocess.Popen(command, env=os.environ | fleet.env, stdout=pipe, stderr=pipe, text=True) as asking:
        try:
            assert next(asking.stderr) == f"Run {fleet.json('runs')[0]['run_id']}\n"
            assert any("waiting for the model to phrase" in line for line in asking.stderr)
        finally:
            asking.terminate()
            released.set()
        assert asking.stdout.read() == ""


def test_the_router_leaves_out_the_agents_that_are_not_needed(company, model):
    answer, progress = ask(company, "Is the cluster healthy?")
    assert "The cluster is healthy" in answer["report"]
    assert "SQL specialist" not in progress and "research" not in progress
    assert model.requests == []
    model.reply = lambda request: '{"source": "outside world"}'
    answer, progress = ask(company, "When is the next eclipse?")
    assert "diagnostics" not in progress
    assert not answer["verified"]


def test_research_cites_the_users_own_notes_or_cannot_judge(company, model, tmp_path):
    token, visitor = company.add_user("researcher")
    load(company, "pipeline", deals(), visitor)
    assert "cannot judge the market" in ask(company, WITH_MARKET, runs=visitor)[0]["report"]

    (tmp_path / "outlook.md").write_text(
        "# Outlook\n\nLunch is at noon.\n\n## Software\n- The SaaS market grows 21% a year.\n"
    )
    company.swarm("load", tmp_path / "outlook.md", env={"SWARM_TOKEN": token})
    answer, _ = ask(company, WITH_MARKET, "reuse", runs=visitor)
    assert not answer["reused"]
    assert "| Birch | 100.0% | 10.0% | +90.0 | mostly our own work" in answer["report"]
    assert '"The SaaS market grows 21% a year." (outlook.md, Outlook / Software)' in answer["report"]
    assert answer["sources"][0]["source"] == "outlook.md" and answer["verdict"]["unanswered"] == []
    answer, _ = ask(company, WITH_MARKET)
    assert "cannot judge the market" in answer["report"] and "SaaS" in answer["verdict"]["unanswered"][0]


def test_a_wrong_draft_goes_back_with_the_reason(company, model):
    model.reply = lambda request: obliging(request).replace("50.0", "55.0" if len(model.requests) == 1 else "50.0")
    answer, progress = ask(company, FASTEST)
    assert "55.0% is wrong" in model.requests[1]["messages"][-1]["content"]
    assert "draft 2" in progress and "draft 3" not in progress
    assert answer["verified"] and "55.0" not in answer["report"]
    assert [bool(review["objections"]) for review in answer["verdict"]["reviews"]] == [True, False]


@pytest.mark.parametrize("draft", ["Atlantis grew 777%.", None])
def test_a_draft_that_stays_wrong_or_never_ends_does_not_ship(company, model, draft):
    model.reply = lambda request: draft
    answer, _ = ask(company, FASTEST)
    assert len(model.requests) == len(answer["verdict"]["reviews"]) == 2  # a draft that comes again is not sent back
    assert "Atlantis" not in answer["report"]
    assert "Birch grew 100.0%" in answer["report"]
    assert "code wrote the summary" in answer["report"]


def test_a_model_that_misses_its_deadline_ends_the_run_unless_the_figures_are_ready(company, model):
    released = threading.Event()
    model.reply = lambda request: released.wait() and "late"
    try:
        answer, _ = ask(company, FASTEST)
        done = company.swarm("ask", "What is the typical quantity?", "--refresh", check=False)
    finally:
        released.set()
    assert answer["verified"] and "Birch grew 100.0%" in answer["report"]
    assert "did not answer within 3 s. Code wrote the summary." in answer["report"]
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == "Error: The model scripted did not answer within 3 s."


@pytest.mark.slow
def test_killing_the_worker_in_mid_question_still_gives_the_report(fleet, model):
    load(fleet, "deals", deals())
    fleet.mcp()
    victim = fleet.worker(SWARM_LEASE_SECONDS="2", **model.env)
    model.reply = lambda request: victim.kill() or obliging(request)
    asking = subprocess.Popen([*SWARM, "ask", FASTEST, "--json"], env=os.environ | fleet.env, stdout=subprocess.PIPE)
    victim.wait()
    fleet.worker(**model.env)
    answer = json.loads(asking.communicate()[0])
    assert (answer["verified"], answer["queries"][0]["rows"][0][0]) == (True, "Birch")
    assert fleet.json("runs")[0]["attempts"] == 2


@pytest.mark.slow
def test_diagnostics_waits_for_a_cluster_in_trouble_and_goes_on_with_a_node_down(
    fleet, model, url, sql, proxy, postgres_only
):
    load(fleet, "deals", deals())
    impatient = fleet.worker(SWARM_HEALTH_WAIT_SECONDS="1", **model.env)
    assert "MCP server" in ask(fleet, FASTEST)[0]["failure"]
    fleet.mcp(SWARM_DATABASE_URL=fleet.service_url(at_ports(url, proxy.port, free_port())))

    sql("SELECT pg_advisory_lock(1)")
    jam = [psycopg.connect(url) for _ in range(20)]
    for connection in jam:
        connection.pgconn.send_query(b"SELECT pg_advisory_lock_shared(1)")
    until(
        lambda: sql(
            "SELECT count(*) >= 20 FROM pg_stat_activity WHERE wait_event = 'advisory'"
            " AND query_start < now() - INTERVAL '5 s'"
        )[0][0]
    )
    sent = []
    proxy.lose_reply_to = sent.append
    done = fleet.swarm("ask", FASTEST, "--json", check=False)
    assert done.returncode == 1 and "overloaded" in done.stderr.splitlines()[-1]
    assert (json.loads(done.stdout)["verified"], model.requests) == (False, [])
    assert sent and not any(b"deals" in message for message in sent)

    fleet.worker(**model.env)  # one that waits for a minute
    impatient.terminate()
    impatient.wait()
    run_id = fleet.start("analyst", {"question": FASTEST})
    until(lambda: "Waiting" in str(fleet.call(fleet.runs.peek(fleet.run(run_id), "progress"))))
    sql("SELECT pg_advisory_unlock(1)")
    answer = fleet.finish(run_id)[1].values["answer"]
    assert answer["verified"] and "1 of 2 nodes is down" in answer["report"]
    for connection in jam:
        connection.close()


@pytest.mark.slow
def test_bad_questions_and_a_missing_model_get_one_clear_line(fleet):
    assert "A question is" in refusal("ask", "  ", env=fleet.env)
    assert "A question is" in refusal("ask", "why " * 1000, env=fleet.env)
    load(fleet, "deals", deals())
    fleet.mcp()
    fleet.worker(SWARM_MODEL="gone", OLLAMA_HOST=f"127.0.0.1:{free_port()}")
    done = fleet.swarm("ask", FASTEST, check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: The model gone is unavailable")
