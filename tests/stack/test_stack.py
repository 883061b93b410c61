import os
import shlex
import signal
import subprocess
import sys

import httpx
import psutil
import psycopg
import pytest
from langgraph_sdk import get_sync_client

from swarm import SwarmSaver
from tests.stack.conftest import Home
from tests.support.fleet import GRAPHS, refusal
from tests.support.graphs import appends, thread
from tests.support.model import ScriptedModel
from tests.support.waiting import free_port, until


def exported(home):
    return dict(shlex.split(line)[1].split("=", 1) for line in home.swarm("env").stdout.splitlines())


def test_the_life_of_a_stack(home, tmp_path):
    home.env["WITNESS_FOLDER"] = str(tmp_path)
    greeting = home.swarm("up", "--no-model", "--workers", "2", "--config", GRAPHS).stdout
    for link in (greeting.partition("Dashboard: ")[2].split()[0], home.swarm("open", "--no-browser").stdout.strip()):
        assert [httpx.get(link, follow_redirects=True).url.path for _ in "12"] == ["/ui/ask", "/ui/enter"]
    before, env = home.json("status"), exported(home)
    assert (before["engine"], len(before["workers"])) == ("postgres", 2)
    run = home.json("run", "steps", "--wait")

    with SwarmSaver.from_conn_string(env["SWARM_DATABASE_URL"]) as saver:
        saver.setup()
        assert appends("a").compile(saver).invoke({"log": []}, thread()) == {"log": ["a"]}
    with psycopg.connect(env["SWARM_DATABASE_URL"]) as connection:
        connection.execute("CREATE TABLE mine AS SELECT 7 AS n")
        assert connection.info.server_version // 10_000 == 18
        assert connection.execute("SELECT rolsuper OR rolcreaterole FROM pg_roles WHERE rolname = user").fetchone() == (
            False,
        )
        port = connection.info.port
    with pytest.raises(psycopg.OperationalError, match="password"):
        psycopg.connect(host="127.0.0.1", port=port, user="postgres", password="guess")

    processes = [psutil.Process(each["pid"]) for each in before["workers"] + before["services"]]
    listening = [
        each.laddr.ip for process in processes for each in process.net_connections() if each.status == "LISTEN"
    ]
    assert listening == ["127.0.0.1"] * 3
    visible = home.swarm("logs", "-n", "1000").stdout + str([process.cmdline() for process in processes])
    assert "Serving" in visible
    assert env["SWARM_TOKEN"] not in visible
    assert psycopg.conninfo.conninfo_to_dict(env["SWARM_DATABASE_URL"])["password"] not in visible
    assert all(file.stat().st_mode & 0o077 == 0 for file in [home.folder, *home.folder.glob("s*.[ej]*")])

    os.kill(before["workers"][0]["pid"], signal.SIGKILL)
    until(lambda: home.json("status")["dead"] == ["worker-1"])
    home.swarm("up", env=env)
    after = home.json("status")
    assert after["services"] == before["services"]
    assert before["workers"][1] in after["workers"] and len(after["workers"]) == 2

    home.swarm("down")
    assert psutil.wait_procs(processes, timeout=30)[1] == []
    assert "Cannot connect" in refusal("runs", env=home.env)
    home.swarm("up", "--no-model", "--workers", "1")
    assert exported(home) == env
    assert home.json("runs", run["run_id"]) == run
    assert home.json("sql", "SELECT n FROM mine")["rows"] == [[7]]

    with Home(tmp_path / "beside it") as other:
        other.swarm("up", "--no-model", "--workers", "0")
        assert other.json("runs") == []


def test_the_server_users_and_reloading(home, tmp_path):
    def write(word):
        (tmp_path / "agent.py").write_text(
            "from langgraph.graph import START, StateGraph\n"
            f"graph = StateGraph(dict).add_node({word!r}, lambda _: {{'said': {word!r}}}).add_edge(START, {word!r})"
        )

    def reloader_says(text):
        return until(lambda: text in home.swarm("logs", "reloader").stdout, seconds=120)

    write("old")
    (tmp_path / "langgraph.json").write_text('{"graphs": {"agent": {"path": "./agent.py:graph", "description": "Hi"}}}')
    home.swarm("up", "--no-model", "--workers", "1", "--config", tmp_path / "langgraph.json", "--reload")
    token = home.json("user", "add", "ada", "--tenant", "acme")["token"]
    with get_sync_client(url=exported(home)["SWARM_URL"], api_key=token) as sdk:
        assert sdk.runs.wait(None, "agent", input={}) == {"said": "old"}
        (tmp_path / "agent.py").write_text("half an edit")
        reloader_says("SyntaxError")
        write("newer")
        reloader_says("Reloaded.")
        assert sdk.runs.wait(None, "agent", input={}) == {"said": "newer"}
        assert "newer" in str(sdk.assistants.get_graph("agent"))
        assert [each["description"] for each in sdk.assistants.search(graph_id="agent")] == ["Hi"]


@pytest.mark.slow
def test_the_users_own_database_and_ollama_are_used_as_they_are(home, url, sql):
    sql("CREATE TABLE stock AS SELECT 'nails' AS item, 5 AS quantity")
    with ScriptedModel() as model:
        hint = home.swarm("up", "--workers", "1", env=model.env | {"SWARM_DATABASE_URL": url}).stdout
        assert [service["name"] for service in home.json("status")["services"]] == ["mcp", "server"]
        assert "lacks the SELECT privilege" in refusal("sql", "SELECT * FROM stock", env=home.env)
        sql(hint[hint.index("GRANT") :].replace("your_table", "stock"))
        assert home.json("ask", "What is the total quantity?")["queries"][0]["rows"] == [[5]]
    assert "No Ollama answers" in refusal("up", env=home.env | {"OLLAMA_HOST": f"127.0.0.1:{free_port()}"})


@pytest.mark.slow
def test_mistakes_get_one_clear_line(home, tmp_path):
    assert "swarm up" in refusal("status", env=home.env)
    assert "install-cockroachdb" in refusal("up", "--engine", "cockroach", env=home.env | {"PATH": str(tmp_path)})
    assert "--engine cockroach" in refusal("up", "--nodes", "3", env=home.env)
    assert "Cannot read" in refusal("up", "--config", tmp_path / "gone.json", env=home.env)
    nowhere = f"postgresql://127.0.0.1:{free_port()}/x"
    assert "Cannot connect" in refusal("up", "--no-model", env=home.env | {"SWARM_DATABASE_URL": nowhere})
    (tmp_path / "langgraph.json").write_text('{"graphs": {"g": "./gone.py:graph"}}')
    failed = home.swarm("up", "--no-model", "--config", tmp_path / "langgraph.json", check=False)
    assert "Graph 'g' did not load" in failed.stderr.splitlines()[-1]


def test_cockroach_nodes_are_started_with_certificates_on_loopback(home, tmp_path):
    """A script in the binary's place notes what it is asked. This says nothing about CockroachDB itself."""
    recorder = tmp_path / "cockroach"
    recorder.write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/asked\n[ "$1" = cert ]\n')
    recorder.chmod(0o755)
    assert "cockroach-1 stopped" in refusal("up", "--engine", "cockroach", env=home.env | {"PATH": str(tmp_path)})
    asked = until(lambda: (text := (tmp_path / "asked").read_text()).count("--listen-addr=127.0.0.1") == 3 and text)
    assert [line.split()[1] for line in asked.splitlines()[:3]] == ["create-ca", "create-node", "create-client"]
    assert all("--certs-dir=" in line and "insecure" not in line for line in asked.splitlines())


def test_help_and_the_saver_import_only_what_they_need():
    def loaded(statement):
        code = f"import sys; {statement}; print(*sys.modules)"
        return set(
            subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
        )

    assert not loaded("import swarm.cli") & {"psycopg", "pydantic", "langgraph"}
    assert not loaded("from swarm import SwarmSaver") & {"torch", "mcp", "sqlalchemy", "swarm.analyst"}
