import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.fleet import refusal
from tests.support.proxy import Proxy
from tests.support.waiting import until

RUN = {"assistant_id": "steps", "input": {}}


def samples(http):
    families = text_string_to_metric_families(http.get("/metrics").text)
    return [sample for family in families for sample in family.samples]


def total(http, name, **labels):
    return sum(each.value for each in samples(http) if each.name == name and labels.items() <= each.labels.items())


@pytest.mark.slow
def test_an_outage_limits_metrics_and_logs(bare_site):
    site = bare_site
    with Proxy(site.admin_url) as proxy:
        site.server(SWARM_DATABASE_URL=site.service_url(proxy.url), SWARM_MAX_QUEUED="3")
        http = site.http()
        assert [http.get(probe).status_code for probe in ("/healthz", "/readyz")] == [200, 200]

        runs = [http.post("/runs", json=RUN, headers={"Idempotency-Key": str(n)}) for n in (1, 2, 3, 4, 1)]
        assert [run.status_code for run in runs] == [200, 200, 200, 429, 200]
        assert "Retry-After" in runs[3].headers
        assert site.http(site.add_user("other", "other")[0]).post("/runs", json=RUN).status_code == 200
        assert total(http, "swarm_queue_depth", tenant="default", graph="steps") == 3
        assert total(http, "swarm_queue_age_seconds") > 0

        with http.stream("GET", runs[0].headers["Content-Location"] + "/join") as waiting:
            proxy.refuse()
            away = [http.post("/runs", json=RUN), http.get("/readyz")]
            assert [(each.status_code, each.headers["Retry-After"]) for each in away] == [(503, "1")] * 2
            assert http.get("/healthz").status_code == 200
            site.worker()
            proxy.accept()
            assert json.loads(waiting.read()) == {"log": [*"abc"]}
        until(lambda: http.get("/readyz").status_code == 200)

        failed = http.post("/runs/wait", json=RUN | {"assistant_id": "raises"})
        until(lambda: total(http, "swarm_attempts_total", status="error") == 1)
        assert total(http, "swarm_attempts_total", status="success") == 4
        assert total(http, "swarm_commit_seconds_count") > 0
        assert total(http, "swarm_retries_total", process="server") > 0
        assert total(http, "swarm_queue_depth") == 0

    run_id = failed.headers["Content-Location"].rpartition("/")[2]
    logs = {log.stem: [json.loads(line) for line in log.read_text().splitlines()] for log in site.folder.glob("*.log")}
    assert {
        name for name, entries in logs.items() if any(each.get("run_id") == run_id for each in entries)
    } == logs.keys()
    assert site.env["SWARM_TOKEN"] not in str(logs)


def test_bad_bodies_get_a_quick_and_clear_refusal(site):
    def refused(**content):
        response = site.http().post("/threads", **content)
        return response.status_code, response.json()["detail"]

    assert refused(content=b" " * (9 << 20)) == (413, "A request's body is at most 8 MiB.")
    assert refused(content=iter([b" " * (1 << 20)] * 9))[0] == 413
    for depth in (101, 100_000):
        assert refused(content="[" * depth + "]" * depth) == (
            422,
            "The request's body is nested more than 100 levels deep.",
        )
    assert "not valid JSON" in refused(content="{")[1]
    assert refused(json={"metadata": []}) == (422, "metadata: Input should be a valid dictionary.")
    for body in (
        {"metadata": {"a": "\0"}},
        {"thread_id": "\0"},
        {"thread_id": "x" * 3000},
        {"metadata": {"a": "\ud800"}},
    ):
        assert refused(content=json.dumps(body))[0] == 422


def test_odd_text_survives_a_run(site):
    log = ["nul \0", "line\nevent: error"]
    body = json.dumps(RUN | {"input": {"log": log}, "metadata": {"note": log[0]}})
    assert site.http().post("/runs/wait", content=body).json()["log"][:2] == log
    assert "\nevent: error" not in site.http().post("/runs/stream", content=body).text


def test_openapi_describes_the_routes(site):
    document = site.http().get("/openapi.json").json()
    assert "post" in document["paths"]["/threads/{thread_id}/runs/stream"]
    assert "multitask_strategy" in document["components"]["schemas"]["RunRequest"]["properties"]


def test_a_server_refuses_a_project_with_its_own_auth(tmp_path):
    (tmp_path / "langgraph.json").write_text('{"graphs": {}, "auth": {"path": "./auth.py:auth"}}')
    assert "'auth' is not supported" in refusal("serve", "--config", tmp_path / "langgraph.json")
