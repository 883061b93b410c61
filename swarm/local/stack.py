"""`swarm up` and `swarm down`."""

import asyncio
import contextlib
import shutil
import socket
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from dotenv import dotenv_values
from filelock import FileLock

from swarm.analyst import embeddings
from swarm.db import accounts, admin
from swarm.db.database import Database
from swarm.db.migrate import migrate
from swarm.db.urls import with_login
from swarm.db.users import ROLES, holder_of, new_token, user_named
from swarm.errors import BadInput, NotFound
from swarm.local import cockroach, models, postgres
from swarm.local.console import say
from swarm.local.processes import Processes
from swarm.local.state import State, write_private
from swarm.runtime.leases import Lease, all_leases
from swarm.runtime.project import Project
from swarm.settings import DEFAULT_TENANT, Settings, home, stack_settings_file

LOCAL_USER = "local"

_SWARM = [sys.executable, "-P", "-m", "swarm"]


@dataclass
class Options:
    """What is None stays as the last `swarm up` had it."""

    workers: int | None = None
    config: Path | None = None
    engine: str | None = None
    nodes: int | None = None
    with_model: bool | None = None
    reload: bool = False


def up(options: Options) -> State:
    given = Settings.load(with_stack=False)
    with _exclusive():
        state = _configured(State.read(), options, given)
        processes = Processes(state)
        admin_url = _start_database(state, processes)
        env = asyncio.run(_provision(state, admin_url, given))
        if state.engine == "cockroach" and not state.own_database_url:
            env |= cockroach.health_settings(state)
        if state.with_model:
            env |= models.provide(state, processes, given.model, given.ollama_host)
            embeddings.download(announce=say)
        elif given.model:
            env["SWARM_MODEL"] = given.model
        env["SWARM_MCP_URL"] = f"http://127.0.0.1:{state.port('mcp')}/mcp"
        env["SWARM_URL"] = f"http://127.0.0.1:{state.port('server')}"
        state.admin_url = admin_url
        state.save()
        _write_settings(env | {"SWARM_TOKEN": state.token})
        _watch_for_edits(state, processes, options.reload)
        _start_fleet(state, processes)
        return state


def reload() -> None:
    with _exclusive():
        state = State.read()
        assert state
        processes = Processes(state)
        processes.stop([name for name in state.processes if name.startswith(("worker", "server"))])
        _start_fleet(state, processes)


def admin_url(settings: Settings) -> str | None:
    """The local stack's, if that is what the settings lead to."""
    state = State.read()
    return state.admin_url if state and state.service_login in (settings.database_url or "") else None


def watching_marker() -> Path:
    return home() / "watching"


def down(*, delete_data: bool = False) -> None:
    if State.read() is None:
        return
    with _exclusive():
        state = State.read()
        assert state
        processes = Processes(state)
        # Workers first: they need the rest to finish their steps and hand their runs back.
        for prefixes in ("reloader", "worker", ("server", "mcp", "ollama"), ""):
            processes.stop([name for name in state.processes if name.startswith(prefixes)])
        if delete_data:
            for folder in (postgres.data_folder(state), cockroach.data_folder(), home() / "logs"):
                shutil.rmtree(folder, ignore_errors=True)
            stack_settings_file().unlink(missing_ok=True)
            State.file().unlink()


@contextlib.contextmanager
def _exclusive() -> Iterator[None]:
    home().mkdir(mode=0o700, parents=True, exist_ok=True)
    with FileLock(home() / "stack.lock"):
        yield


def _configured(existing: State | None, options: Options, given: Settings) -> State:
    state = existing or State()
    if options.nodes and (options.engine or state.engine) != "cockroach":
        raise BadInput("--nodes goes with --engine cockroach.")
    if options.engine == "cockroach" and not given.database_url:
        cockroach.find_binary()
    if existing and existing.login:
        if options.engine not in (None, state.engine) or options.nodes not in (None, state.nodes):
            raise BadInput(f"{home()} holds the data of {state.nodes} {state.engine} node(s). Use another SWARM_HOME.")
    else:
        state.engine = options.engine or "postgres"
        state.nodes = options.nodes or (3 if state.engine == "cockroach" else 1)
        state.own_database_url = None
    # After `eval "$(swarm env)"` the variable holds this stack's own login.
    if given.database_url and state.service_login not in given.database_url:
        if "//swarm_service_" in given.database_url:
            raise BadInput("SWARM_DATABASE_URL is from another stack's `swarm env`. Unset it and SWARM_TOKEN.")
        state.own_database_url = given.database_url
    if options.workers is not None:
        state.workers = options.workers
    if options.with_model is not None:
        state.with_model = options.with_model
    if options.config:
        Project.read(options.config)
        state.config = options.config.resolve()
    if options.reload and not state.config:
        raise BadInput("--reload goes with --config.")
    return state


def _start_database(state: State, processes: Processes) -> str:
    if state.own_database_url:
        return state.own_database_url
    state.save()  # before a database is made with its password
    start = cockroach.start if state.engine == "cockroach" else postgres.start
    return start(state, processes)


async def _provision(state: State, admin_url: str, given: Settings) -> dict[str, str]:
    """Migrate, and make the service login and the one user. Returns the variables that lead to them."""
    secret_key = given.secret_key or state.secret_key
    service_url = with_login(admin_url, state.service_login, state.service_password)
    async with Database(admin_url, schema=given.database_schema) as db:
        state.engine = "cockroach" if db.is_cockroach else "postgres"
        await migrate(db)
        await admin.put_login(db, state.service_login, state.service_password)
        await admin.grant_service(db, state.service_login)
        try:
            user = await user_named(db, DEFAULT_TENANT, LOCAL_USER)
        except NotFound:
            user = await accounts.add_user(db, secret_key, DEFAULT_TENANT, LOCAL_USER, ROLES)
        await accounts.renew_password(db, secret_key, user, state.user_password)
        if not await holder_of(db, state.token):
            state.token = new_token()  # one that was revoked stays so
        await accounts.add_token(db, user, state.token)
        state.login = user.login
        await admin.grant_monitoring(db, state.login)
    async with Database(service_url) as db:
        await admin.share_future_tables(db, "public", state.login)
    return {
        "SWARM_DATABASE_URL": service_url,
        "SWARM_DATABASE_SCHEMA": given.database_schema,
        "SWARM_SECRET_KEY": secret_key,
    }


def _write_settings(env: dict[str, str]) -> None:
    escapes = str.maketrans({"\\": r"\\", "'": r"\'"})
    write_private(stack_settings_file(), "".join(f"{k}='{v.translate(escapes)}'\n" for k, v in env.items()))


def written_settings() -> dict[str, str]:
    return {name: value or "" for name, value in dotenv_values(stack_settings_file(), interpolate=False).items()}


def _watch_for_edits(state: State, processes: Processes, is_wanted: bool) -> None:
    processes.stop(["reloader"])
    if is_wanted and state.config:
        watching_marker().unlink(missing_ok=True)
        command = [sys.executable, "-P", "-m", "swarm.local.reloading", str(state.config)]
        processes.ensure("reloader", command, {"SWARM_HOME": str(home())}, cwd=home())
        processes.wait_until("reloader", watching_marker().exists)


def _start_fleet(state: State, processes: Processes) -> None:
    env = {name: value for name, value in written_settings().items() if name != "SWARM_TOKEN"}
    env["SWARM_HOME"] = str(home())
    workers = [f"worker-{number}" for number in range(1, state.workers + 1)]
    processes.stop([name for name in state.processes if name.startswith("worker") and name not in workers])
    processes.ensure("mcp", [*_SWARM, "mcp", "--port", str(state.port("mcp"))], env, cwd=home())
    config = ["--config", str(state.config)] if state.config else []
    project = Project.read(state.config) if state.config else None
    commands = {"server": ["serve", "--port", str(state.port("server"))]} | {name: ["worker"] for name in workers}
    for name, command in commands.items():
        folder = project.folder if project else home()
        processes.ensure(name, [*_SWARM, *command, *config], env, depends_on=project, cwd=folder)

    def is_registered(name: str) -> bool:
        process = processes.find(name)
        return bool(process and process.pid in {lease.pid for lease in local_leases(env["SWARM_DATABASE_URL"])})

    for name in ("mcp", "server"):
        processes.wait_until(name, partial(_is_listening, state.port(name)))
    for name in workers:
        processes.wait_until(name, partial(is_registered, name))


def local_leases(url: str) -> list[Lease]:
    async def read() -> list[Lease]:
        async with Database(url, schema=Settings.load().database_schema) as db:
            return await all_leases(db)

    return [lease for lease in asyncio.run(read()) if lease.host == socket.gethostname() and not lease.revoked]


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
