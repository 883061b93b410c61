"""Plain scripts, and second services."""

import subprocess
import sys
from typing import TYPE_CHECKING

import pytest
from langchain_ollama import ChatOllama

import swarm
from swarm.errors import BadInput
from tests.lineage.conftest import of_kind
from tests.support.web import ScriptedSite

if TYPE_CHECKING:
    from numbers import Integral


@swarm.track
def halve(n: Integral):  # a name that only a type checker sees
    return n // 2


@swarm.track
async def quarter(n):
    return halve(halve(n))


def opened(lab, name, **options):
    return swarm.session(name, **{"database_url": lab.url, "token": lab.env["SWARM_TOKEN"]} | options)


def test_a_script_is_a_run(lab, client):
    lab.model.script(["Hello"])
    with opened(lab, "nightly") as session:
        halve(8)
        ChatOllama(model="scripted", base_url=lab.model.env["OLLAMA_HOST"]).invoke("Greet me")
    trace = client.trace(session.run_id)
    assert (trace["run"]["status"], [node["kind"] for node in trace["nodes"]]) == (
        "success",
        ["session", "function", "model"],
    )
    [row] = [row for row in client.stats()["rows"] if row["agent"] == "nightly/nightly"]
    assert (row["calls"], row["tokens_in"]) == (1, 2)
    assert "function halve" in trace.text()


async def test_an_async_script_that_fails_keeps_its_nested_calls(lab, client):
    with pytest.raises(TypeError):
        async with opened(lab, "failing") as session:
            await quarter(8), await quarter("text")
    trace = client.trace(session.run_id)
    outer, inner, *_, last = of_kind(trace, "function")
    assert (trace["run"]["status"], inner["parent"], last["status"]) == ("error", outer["id"], "error")


def test_a_second_service_joins_by_the_header_and_another_tenant_cannot(lab):
    tokens = [lab.env["SWARM_TOKEN"], lab.add_user("local", "elsewhere")[0]]

    def serve(request):
        with opened(lab, "pricing-service", join=dict(request.headers), token=tokens.pop(0)):
            return 200, str(halve(10))

    with ScriptedSite() as site:
        site.reply = serve
        run = lab.called([["fetch", site.url], ["fetch", site.url]])
    [joined], [call] = lab.nodes(run, "session"), lab.nodes(run, "function")
    assert (joined["parent"], call["parent"]) == (lab.nodes(run, "http")[0]["id"], joined["id"])
    assert "function halve" in lab.client.why(run, "log").text()


def test_any_client_can_carry_the_header(lab):
    run = lab.called([["headers"]])
    with opened(lab, "later", join=lab.values(run)["log"][0]):
        halve(2)
    assert "function halve" in lab.client.why(run, "log").text()


def test_outside_a_run_nothing_is_recorded_or_changed():
    assert (halve(4), swarm.trace_headers()) == (2, {})
    with pytest.raises(BadInput, match="not str"):
        swarm.instrument("client")
    with pytest.raises(BadInput, match="generator"):
        swarm.track(lambda: (yield))
    light = "import sys; from swarm import track, instrument; assert 'langgraph' not in sys.modules"
    subprocess.run([sys.executable, "-c", light], check=True)
