"""The whole graph on a real worker, with a scripted model and the real embedding model."""

import json
import os
import pty
import subprocess
import threading

import psycopg
import pytest

from swarm.db import admin
from tests.analyst.conftest import deals, load
from tests.support.fleet import SWARM, refusal
from tests.support.model import obliging
from tests.support.proxy import at_ports
from tests.support.waiting import free_port, until

FASTEST = "Which three territories grew fastest over the past six months?"
WITH_MARKET = FASTEST.replace("?", ", and does the SaaS market or our own work explain it?")


def ask(fleet, question, memory="refresh", runs=None):
    runs = runs or fleet.runs
    run = fleet.call(runs.wait(fleet.call(runs.start("analyst", {"question": question, "memory": memory}))))
    assert run.status == "success", run.error
    values = fleet.call(runs.result(run)).values
    return values["answer"], "\n".join(values["progress"])


def test_swarm_ask_shows_progress_and_a_checked_report(company, model):
    done = company.swarm("ask", FASTEST, "--refresh")
    agents = [line.split(":")[0].strip() for line in done.stderr.splitlines()]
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
    assert "cannot judge the market" in ask(company, WITH_MARKET)[0]["report"]


def test_a_wrong_draft_goes_back_with_the_reason(company, model):
    model.reply = lambda request: obliging(request).replace("50.0", "55.0" if len(model.requests) == 1 else "50.0")
    answer, progress = ask(company, FASTEST)
    assert "55.0% is wrong" in model.requests[1]["messages"][-1]["content"]
    assert "draft 2" in progress and "draft 3" not in progress
    assert answer["verified"] and "55.0" not in answer["report"]


@pytest.mark.parametrize("draft", ["Atlantis grew 777%.", None])
def test_a_draft_that_stays_wrong_or_never_ends_does_not_ship(company, model, draft):
    model.reply = lambda request: draft
    answer, _ = ask(company, FASTEST)
    assert len(model.requests) == 3
    assert "Atlantis" not in answer["report"]
    assert "Birch grew 100.0%" in answer["report"]
    assert "code wrote the summary" in answer["report"]


def test_the_model_chooses_only_where_the_question_is_open(company, model):
    _, visitor = company.add_user("chooser")
    load(company, "crops", "farm,wheat,barley\nHill,1,9\nVale,5,2\n", visitor)
    model.reply = lambda request: '{"measure": "total barley"}' if request.get("format") else obliging(request)
    answer, _ = ask(company, "Which farm is the largest?", runs=visitor)
    assert model.requests[0]["format"]["properties"]["measure"]["enum"] == ["total wheat", "total barley"]
    assert answer["queries"][0]["rows"] == [["Hill", 9]]
    assert "leaves the measure open" in answer["report"]


def test_free_sql_is_repaired_and_is_never_called_verified(company, model, is_cockroach):
    queries = iter(
        [
            "DELETE FROM orders",
            "SELECT qty FROM orders",
            '```sql\nSELECT "Item" FROM orders WHERE "Quantity" > 20;\n```',
        ]
    )
    model.reply = lambda request: next(queries)
    answer, _ = ask(company, "Which items had a quantity above 20?")
    rules, schema, *repairs = [message["content"] for message in model.requests[-1]["messages"]]
    assert ("CockroachDB" if is_cockroach else "PostgreSQL") in rules
    assert '"UnitPrice"' in schema
    assert "Only SELECT" in repairs[1] and "qty" in repairs[3]
    assert (answer["queries"][0]["rows"], answer["verified"]) == ([["Pen"]], False)


def test_failed_repairs_and_empty_results_give_no_figures(company, model):
    model.reply = lambda request: "SELECT nonsense FROM orders"
    answer, _ = ask(company, "What is the median quantity?")
    assert (len(model.requests), answer["queries"], answer["verified"]) == (3, [], False)
    assert "SELECT nonsense" in answer["report"]
    answer, _ = ask(company, "Total quantity in 1999")
    assert "No rows match" in answer["report"]
    assert (len(model.requests), answer["verified"]) == (3, False)


def test_a_model_that_misses_its_deadline_ends_the_run_with_a_reason(company, model):
    released = threading.Event()
    model.reply = lambda request: released.wait() and "late"
    done = company.swarm("ask", FASTEST, "--refresh", check=False)
    released.set()
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1] == "Error: The model scripted did not answer within 3 s."


def test_memory_offers_what_means_the_same_and_nothing_else(company, model):
    token, visitor = company.add_user("rememberer")
    load(company, "contracts", deals(), visitor)
    first, _ = ask(company, FASTEST, runs=visitor)
    reworded = "What are the 3 fastest-growing territories of the last 6 months?"

    [offer] = company.json("memory", "search", reworded, env={"SWARM_TOKEN": token})
    assert offer["question"] == FASTEST and 0.8 <= offer["similarity"] < 1
    model.requests.clear()
    reused, _ = ask(company, reworded, "reuse", runs=visitor)
    assert (reused["reused"], reused["report"], model.requests) == (True, first["report"], [])

    for near_miss in [
        FASTEST.replace("fastest", "slowest"),
        "Which are the bottom three territories by growth over the past six months?",
        FASTEST.replace("six", "three"),
        FASTEST.replace("three", "two"),
        FASTEST.replace("?", ", excluding Birch?"),
        FASTEST.replace("territories", "coastal territories"),
        WITH_MARKET,
    ]:
        offer = ask(company, near_miss, "reuse", runs=visitor)[0]["offer"]
        assert offer is None or offer["question"] != FASTEST, near_miss

    _, colleague = company.add_user("colleague")
    company.call(admin.grant_select(company.db, "public", "contracts", colleague.user.login))
    assert ask(company, FASTEST, "reuse", runs=colleague)[0]["reused"] is False
    company.call(company.db.execute("UPDATE contracts SET net_bookings_usd = net_bookings_usd + 1 WHERE true"))
    assert ask(company, FASTEST, "reuse", runs=visitor)[0]["reused"] is False


@pytest.mark.parametrize(("keys", "reused"), [(b"y\n", True), (b"n\n", False)])
def test_a_terminal_is_asked_whether_to_reuse(company, model, keys, reused):
    ask(company, FASTEST)
    model.requests.clear()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, keys)
    subprocess.run(
        [*SWARM, "ask", FASTEST],
        env=os.environ | company.env,
        stdin=terminal,
        stderr=terminal,
        stdout=subprocess.PIPE,
        check=True,
    )
    assert b"Reuse that report?" in os.read(keyboard, 65536)
    assert (model.requests == []) is reused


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


def test_bad_questions_and_a_missing_model_get_one_clear_line(fleet):
    assert "A question is" in refusal("ask", "  ", env=fleet.env)
    assert "A question is" in refusal("ask", "why " * 1000, env=fleet.env)
    load(fleet, "deals", deals())
    fleet.mcp()
    fleet.worker(SWARM_MODEL="gone", OLLAMA_HOST=f"127.0.0.1:{free_port()}")
    done = fleet.swarm("ask", FASTEST, check=False)
    assert done.returncode == 1
    assert done.stderr.splitlines()[-1].startswith("Error: The model gone is unavailable")
