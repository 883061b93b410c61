"""Every route and every command is tried as a stranger. One that is not listed here fails a test."""

import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from uuid import uuid4

import pytest
import typer

from swarm.cli import app as cli
from swarm.server.app import ROUTERS
from tests.support.fleet import refusal

SECRET = "s3cret"
RUN = {"assistant_id": "steps", "input": {}}
CRON = RUN | {"schedule": "0 0 1 1 *"}
ITEM = {"namespace": ["shared"], "key": "k"}
NOT_FOUND, OWN = 404, "own"  # with OWN, the stranger is served from what is theirs

ROUTES = {
    "POST /runs/crons": (CRON | {"assistant_id": "{assistant_id}"}, NOT_FOUND),
    "POST /threads/{thread_id}/runs/crons": (CRON, NOT_FOUND),
    "POST /runs/crons/search": ({}, OWN),
    "POST /runs/crons/count": ({}, 0),
    "PATCH /runs/crons/{cron_id}": ({"enabled": False}, NOT_FOUND),
    "DELETE /runs/crons/{cron_id}": (None, NOT_FOUND),
    **{f"POST /runs{how}": (RUN | {"assistant_id": "{assistant_id}"}, NOT_FOUND) for how in ("", "/wait", "/stream")},
    **{f"POST /threads/{{thread_id}}/runs{how}": (RUN, NOT_FOUND) for how in ("", "/wait", "/stream")},
    "POST /runs/batch": ([RUN | {"thread_id": "{thread_id}", "multitask_strategy": "rollback"}], NOT_FOUND),
    "POST /runs/cancel": ({"run_ids": ["{run_id}"]}, NOT_FOUND),
    "GET /runs": (None, OWN),
    "GET /runs/{run_id}": (None, NOT_FOUND),
    "POST /runs/{run_id}/retry": (None, NOT_FOUND),
    "GET /threads/{thread_id}/runs": (None, NOT_FOUND),
    **{f"GET /threads/{{thread_id}}/runs/{{run_id}}{part}": (None, NOT_FOUND) for part in ("", "/join", "/stream")},
    "POST /threads/{thread_id}/runs/{run_id}/cancel": (None, NOT_FOUND),
    "DELETE /threads/{thread_id}/runs/{run_id}": (None, NOT_FOUND),
    "POST /threads": ({}, OWN),
    "POST /threads/search": ({"limit": 1000}, OWN),
    "POST /threads/count": ({"metadata": {"label": SECRET}}, 0),
    "POST /threads/prune": ({"thread_ids": ["{thread_id}"]}, NOT_FOUND),
    "PATCH /threads/{thread_id}": ({"metadata": {"label": "mine"}}, NOT_FOUND),
    "DELETE /threads/{thread_id}": (None, NOT_FOUND),
    **{
        f"GET /threads/{{thread_id}}{part}": (None, NOT_FOUND)
        for part in ("", "/state", "/state/{checkpoint_id}", "/history", "/vault")
    },
    **{
        f"POST /threads/{{thread_id}}/{part}": ({}, NOT_FOUND)
        for part in ("copy", "state", "state/checkpoint", "history")
    },
    "GET /threads/{thread_id}/stream": (None, 501),
    "POST /threads/{thread_id}/stream/events": (None, 501),
    "POST /threads/{thread_id}/commands": (None, 501),
    "POST /assistants": ({"graph_id": "steps"}, OWN),
    "POST /assistants/search": ({"limit": 1000}, OWN),
    "POST /assistants/count": ({"name": SECRET}, 0),
    "PATCH /assistants/{assistant_id}": ({"name": "mine"}, NOT_FOUND),
    "DELETE /assistants/{assistant_id}": (None, NOT_FOUND),
    "POST /assistants/{assistant_id}/versions": ({}, NOT_FOUND),
    "POST /assistants/{assistant_id}/latest": ({"version": 1}, NOT_FOUND),
    **{
        f"GET /assistants/{{assistant_id}}{part}": (None, NOT_FOUND)
        for part in ("", "/graph", "/schemas", "/subgraphs", "/subgraphs/{namespace}")
    },
    "GET /store/items": ("namespace=shared&key=k", OWN),
    "POST /store/items/search": ({}, OWN),
    "POST /store/namespaces": ({}, OWN),
    "PUT /store/items": (ITEM | {"value": {"text": "mine"}}, OWN),
    "DELETE /store/items": (ITEM, OWN),
    "GET /inbox": ("all=true", OWN),
    "POST /inbox/{item_id}/approve": (None, NOT_FOUND),
    "POST /inbox/{item_id}/reject": (None, NOT_FOUND),
    "POST /inbox/{item_id}/resolve": ({"performed": True}, NOT_FOUND),
    **{f"GET /runs/{{run_id}}/{question}": (None, NOT_FOUND) for question in ("trace", "state", "diff")},
    "GET /runs/{run_id}/why": ("subject=log", NOT_FOUND),
    "GET /runs/{run_id}/affected": ("node=one", NOT_FOUND),
    "POST /runs/{run_id}/rewind": ({"before": "one"}, NOT_FOUND),
    "POST /check": ({}, OWN),
    "GET /stats": ("by=user", OWN),
    "GET /audit": ("user=local", OWN),
    "GET /metrics": (None, OWN),
    "GET /me": (None, OWN),
    "GET /openapi.json": (None, OWN),
}
REFUSED = "refused"
COMMANDS = {
    "run": ("steps --thread {thread_id} --resume true", REFUSED),
    "runs": ("{run_id}", REFUSED),
    "cancel": ("{run_id}", REFUSED),
    "retry": ("{run_id}", REFUSED),
    "inbox": ("--all", OWN),
    "approve": ("{item_id}", REFUSED),
    "reject": ("{item_id}", REFUSED),
    "resolve": ("{item_id} --not-performed", REFUSED),
    "prune": ("--older-than 0s --delete", OWN),
    "vault export": ("{thread_id} {folder}/vault", REFUSED),
    "sql": ("TABLE/**/public.confidential", REFUSED),
    "load": ("{folder}/confidential.csv --replace", OWN),
    "unload": ("public.confidential --yes", REFUSED),
    "memory search": (SECRET, OWN),
    "ask": ("How/many/rows/in/confidential? --reuse", REFUSED),
    **{f"teach {verb}": (given, OWN) for verb, given in [("define", "a b"), ("prefer", "currency EUR"), ("list", "")]},
    "teach example": ("What? TABLE/**/public.confidential", REFUSED),
    "teach approve": ("{run_id}", REFUSED),
    "teach forget": (SECRET, REFUSED),
    **dict.fromkeys(("memory share", "memory forget"), ("{run_id}", REFUSED)),
    "open": ("--no-browser", OWN),
    **dict.fromkeys(("trace", "state"), ("{run_id}", REFUSED)),
    **dict.fromkeys(("why", "affected"), ("{run_id} one", REFUSED)),
    "diff": ("{run_id} {run_id}", REFUSED),
    "rewind": ("{run_id} --before one", REFUSED),
    **dict.fromkeys(("stats", "audit", "check"), ("--json", OWN)),
    "import": ("--graph steps", REFUSED),
    # Only an admin login can do these. A token cannot.
    **{f"user {verb}": ("local" if verb != "list" else "", REFUSED) for verb in ("add", "list", "remove")},
    **{f"user {verb}": ("local --role ask", REFUSED) for verb in ("grant", "revoke")},
}
# These act on processes or on the schema, and take no token.
OF_THE_MACHINE = {"up", "down", "status", "env", "logs", "demo", "migrate", "serve", "worker", "mcp"}
OF_THE_MACHINE |= {"loadtest", "doctor", "provision"}


def commands_of(group, prefix=""):
    for name, command in group.commands.items():
        yield from commands_of(command, f"{name} ") if hasattr(command, "commands") else [prefix + name]


def test_every_route_and_command_is_listed():
    routes = {f"{method} {route.path}" for router in ROUTERS for route in router.routes for method in route.methods}
    assert routes == ROUTES.keys()
    assert set(commands_of(typer.main.get_command(cli))) == COMMANDS.keys() | OF_THE_MACHINE


@pytest.fixture(scope="module")
def victim(_site):
    site, sdk = _site, _site.sdk()
    thread = sdk.threads.create(metadata={"label": SECRET})["thread_id"]
    script = {"first": [["fact", "fact", SECRET], ["book", SECRET]], "second": [["ask", SECRET]]}
    [asked] = sdk.runs.wait(thread, "script", input=script, metadata={"label": SECRET})["__interrupt__"]
    ended = sdk.threads.create()["thread_id"]
    sdk.runs.wait(ended, "steps", input={})
    for namespace in ("shared", SECRET):
        sdk.store.put_item([namespace], "k", {"text": SECRET})
    (site.folder / "confidential.csv").write_text(f"text,n\n{SECRET},1\n")
    site.swarm("load", site.folder / "confidential.csv")
    (site.folder / "confidential.csv").write_text("text,n\nmine,2\n")
    ids = {
        "thread_id": thread,
        "run_id": sdk.runs.list(thread)[0]["run_id"],
        "checkpoint_id": sdk.threads.get_state(thread)["checkpoint"]["checkpoint_id"],
        "assistant_id": sdk.assistants.create("steps", name=SECRET)["assistant_id"],
        "cron_id": sdk.crons.create("steps", schedule="0 0 1 1 *", metadata={"label": SECRET})["cron_id"],
        "item_id": asked["id"],
    }

    def belongings():
        return [
            *(sdk.threads.get(each) for each in (thread, ended)),
            sdk.runs.list(thread),
            sdk.assistants.get(ids["assistant_id"]),
            sdk.crons.search(metadata={"label": SECRET}),
            sdk.store.get_item(["shared"], "k"),
            site.rows("SELECT * FROM public.confidential"),
        ]

    before = belongings()
    yield SimpleNamespace(ids=ids, traces=[SECRET, *ids.values()], is_untouched=lambda: belongings() == before)


def send(http, route, given, ids):
    method, path = route.format(**ids, namespace="n").split()
    if isinstance(given, str):
        return http.request(method, f"{path}?{given}")
    body = json.dumps(given)
    for name, value in ids.items():
        body = body.replace(f"{{{name}}}", value)
    return http.request(method, path, content=None if given is None else body)


def test_no_route_serves_another_tenant_or_no_token(site, victim):
    stranger, nobody = site.http(site.add_user("local", "other")[0]), site.http("swt_unknown")
    for route, (given, expected) in ROUTES.items():
        assert send(nobody, route, given, victim.ids).status_code == 401, route
        response = send(stranger, route, given, victim.ids)
        if expected in (OWN, 0):
            assert response.is_success, (route, response.text)
            assert not any(trace in response.text for trace in victim.traces), route
            assert expected == OWN or response.json() == 0, route
        else:
            assert response.status_code == expected, (route, response.text)
    assert 'tenant="default"' not in stranger.get("/metrics").text

    same_id = f"/threads/{victim.ids['thread_id']}"
    assert stranger.post(f"{same_id}/runs/wait", json=RUN | {"if_not_exists": "create"}).json() == {"log": [*"abc"]}
    assert SECRET not in stranger.get(f"{same_id}/vault").text + stranger.get(f"{same_id}/history").text
    assert stranger.delete(same_id).is_success
    assert victim.is_untouched()


def test_no_command_serves_another_tenant(site, victim):
    env = {"SWARM_TOKEN": site.add_user("local", "third")[0]}

    def attempt(command):
        given, expected = COMMANDS[command]
        done = site.swarm(
            *command.split(), *given.format(**victim.ids, folder=site.folder).split(), env=env, check=False
        )
        assert (done.returncode == 1) if expected == REFUSED else (done.returncode == 0), (command, done.stderr)
        assert "Traceback" not in done.stderr, command
        assert not any(trace in done.stdout for trace in victim.traces), command

    with ThreadPoolExecutor(2) as commands:
        list(commands.map(attempt, COMMANDS))
    assert victim.ids["run_id"] not in site.swarm("runs", env=env).stdout
    assert victim.is_untouched()


def test_roles_within_a_tenant(site, victim):
    asker, approver, operator = (
        site.http(site.add_user(str(uuid4()), roles=[role])[0]) for role in ("ask", "approve", "operate")
    )
    thread = f"/threads/{victim.ids['thread_id']}"
    assert [http.get(f"{thread}/state").status_code for http in (asker, approver, operator)] == [404, 200, 200]
    assert [http.get("/inbox").status_code for http in (asker, approver, operator)] == [403, 200, 200]
    assert [http.get("/metrics").status_code for http in (asker, approver, operator)] == [403, 403, 200]
    assert [http.post("/runs", json=RUN).status_code for http in (asker, approver, operator)] == [200, 403, 403]
    assert [http.post(f"/inbox/{victim.ids['item_id']}/approve").status_code for http in (asker, operator)] == [
        403,
        403,
    ]
    assert [http.delete(thread).status_code for http in (asker, approver)] == [404, 403]
    assert asker.post(f"{thread}/runs", json=RUN | {"if_not_exists": "create"}).status_code == 404
    assert asker.patch(f"/assistants/{victim.ids['assistant_id']}", json={"name": "mine"}).status_code == 403
    assert asker.post("/threads/search", json={}).json() == []
    assert victim.is_untouched()


def test_user_commands(site):
    def as_admin(*arguments, **options):
        return site.swarm("user", *arguments, "--tenant", "acme", env={"SWARM_ADMIN_URL": site.admin_url}, **options)

    def listed():
        [user] = json.loads(as_admin("list", "--json").stdout)
        return user

    def me(token):
        return site.http(token).get("/me")

    token = json.loads(as_admin("add", "Ada L.", "--json").stdout)["token"]
    assert me(token).json() == {"name": "Ada L.", "tenant": "acme", "roles": ["ask"]}
    assert token not in str(site.rows("SELECT * FROM swarm_tokens"))
    assert "already has" in as_admin("add", "Ada L.", check=False).stderr
    site.call(site.db.execute("CREATE TABLE tenant_acme.orders (n INT4)"))
    second = as_admin("grant", "Ada L.", "--role", "approve", "--table", "orders", "--token").stdout.strip()
    user = listed()
    assert (user["roles"], user["tables"], len(user["tokens"])) == (["ask", "approve"], ["tenant_acme.orders"], 2)
    for forbidden in ("public.ledger", "public.swarm_journal"):
        assert "other tenants" in as_admin("grant", "Ada L.", "--table", forbidden, check=False).stderr

    as_admin("revoke", "Ada L.", "--role", "ask", "--table", "orders", "--token", user["tokens"][0])
    assert (me(token).status_code, me(second).json()["roles"], listed()["tables"]) == (401, ["approve"], [])
    as_admin("remove", "Ada L.")
    assert me(second).status_code == 401
    assert not site.rows("SELECT 1 FROM pg_roles WHERE rolname = %s", [user["login"]])
    assert "may create roles" in refusal("user", "add", "x", env=site.env | {"SWARM_ADMIN_URL": site.url})


def test_no_process_has_an_admin_login(site, sdk, postgres_only):
    site.swarm("sql", "SELECT 1")
    assert sdk.runs.wait(None, "script", input={"first": [["book", "entry"]], "second": []})["log"]
    assert site.admin_url not in str(site.env)
    [(is_admin, owns_ours)] = site.rows(
        "SELECT rolsuper OR rolcreaterole OR rolcreatedb,"
        " EXISTS (SELECT 1 FROM pg_tables WHERE tableowner = rolname AND tablename LIKE 'swarm%%')"
        " FROM pg_roles WHERE rolname = user"
    )
    assert (is_admin, owns_ours) == (False, False)
