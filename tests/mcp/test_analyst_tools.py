import json
from uuid import UUID, uuid4

import pytest

from swarm.db import users
from swarm.errors import ToolFailed
from tests.mcp.conftest import client, running
from tests.support.model import ScriptedModel

RUN_ID = str(uuid4())
ANSWER = {
    "run_id": RUN_ID,
    "report": "Sales were 0.12345678901234567891.",
    "queries": [{"sql": "SELECT sum(x) FROM t", "columns": ["sum"], "rows": [["0.12345678901234567891"]]}],
    "verified": True,
    "reused": False,
    "failure": None,
}


@pytest.mark.slow
async def test_the_analyst_answers_through_the_real_server(fleet, sql):
    sql("CREATE TABLE sales (region TEXT, revenue NUMERIC); INSERT INTO sales VALUES ('North', 0.1), ('South', 0.2)")
    sql(f"GRANT SELECT ON sales TO {fleet.runs.user.login}")
    with ScriptedModel() as model:
        fleet.mcp()
        fleet.server()
        fleet.worker(**model.env)
        async with client(fleet) as tools:
            fresh = await tools.call("ask_analyst", question="What is the total revenue?")
            again = await tools.call("ask_analyst", question="What is the total revenue?")
            trace = (await tools.call("get_run_trace", run_id=fresh["run_id"]))["trace"]
            with pytest.raises(ToolFailed, match="HTTP 404"):
                await tools.call("get_run_trace", run_id=RUN_ID)
            with pytest.raises(ToolFailed, match="A question is text"):
                await tools.call("ask_analyst", question=" ")
        async with client(fleet, fleet.add_user("approver", roles=["approve"])[0]) as tools:
            with pytest.raises(ToolFailed, match="role ask"):
                await tools.call("ask_analyst", question="What is the total revenue?")
    assert (fresh["queries"][0]["rows"], fresh["verified"], fresh["reused"]) == ([[0.3]], True, False)
    assert "sql_specialist" in json.dumps(trace) and "run_query" in json.dumps(trace)
    assert again["reused"] and fleet.run(UUID(fresh["run_id"])).status == "success"


async def test_a_question_and_a_trace_go_to_the_server_with_the_callers_token(shop, api):
    async with client(shop) as tools:
        api.answer(200, {"answer": ANSWER, "progress": []})
        assert await tools.call("ask_analyst", question="Sales?", refresh=True) == ANSWER
        api.answer(200, {"steps": []})
        assert await tools.call("get_run_trace", run_id=RUN_ID) == {"run_id": RUN_ID, "trace": {"steps": []}}
        with pytest.raises(ToolFailed, match="UUID"):
            await tools.call("get_run_trace", run_id="../threads")
    assert [(request.method, request.path, request.headers["Authorization"]) for request in api.requests] == [
        ("POST", "/runs/wait", f"Bearer {shop.env['SWARM_TOKEN']}"),
        ("GET", f"/runs/{RUN_ID}/trace", f"Bearer {shop.env['SWARM_TOKEN']}"),
    ]
    assert json.loads(api.requests[0].body)["input"] == {"question": "Sales?", "memory": "refresh"}


@pytest.mark.parametrize(
    ("status", "body", "reason"),
    [
        (200, {"__error__": {"error": "ModelFailed", "message": "No model is configured."}}, "No model is configured"),
        (200, {}, "without an answer"),
        (403, {"detail": "You may not ask."}, "You may not ask"),
        (502, "<html>Bad Gateway</html>", "unavailable"),
    ],
)
async def test_a_failure_is_passed_on(shop, api, status, body, reason):
    api.answer(status, body)
    async with client(shop) as tools:
        with pytest.raises(ToolFailed, match=reason):
            await tools.call("ask_analyst", question="Sales?")


async def test_a_runs_credential_can_use_neither(shop, api):
    async with client(shop, users.run_credential(shop.env["SWARM_SECRET_KEY"], running(shop, attempt=1), 1)) as tools:
        assert not {"ask_analyst", "get_run_trace"} & {tool.name for tool in await tools.list()}
        for tool, arguments in [("ask_analyst", {"question": "Sales?"}), ("get_run_trace", {"run_id": RUN_ID})]:
            with pytest.raises(ToolFailed, match="person's token"):
                await tools.call(tool, **arguments)
    assert api.requests == []
