"""The production processes, in the foreground: `swarm provision`, `migrate`, `serve`, `worker` and `mcp`."""

import contextlib
import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.logs import log_to_stderr

if TYPE_CHECKING:
    from swarm.runtime.graphs import Application
    from swarm.settings import Settings

commands = typer.Typer()

BUILT_IN_GRAPHS = {"analyst": "swarm.analyst.graph:graph"}


@commands.command()
def migrate(
    grant: Annotated[
        str | None, typer.Option(metavar="LOGIN", help="Give this login the rights that workers need.")
    ] = None,
) -> None:
    """Create or upgrade the tables. Safe to repeat, to run in parallel and to kill."""
    import asyncio

    from swarm.db import admin
    from swarm.db.database import Database
    from swarm.db.migrate import migrate
    from swarm.settings import Settings

    async def work() -> list[str]:
        async with Database.from_settings(Settings.load(), size=1) as db:
            applied = await migrate(db)
            if grant:
                await admin.grant_service(db, grant)
            return applied

    _report(asyncio.run(work()))


@commands.command()
def provision() -> None:
    """With SWARM_ADMIN_URL: make the database and the login of SWARM_DATABASE_URL, migrate, and grant.

    SWARM_TOKEN becomes the token of the user `operator`, and SWARM_METRICS_TOKEN that of `prometheus`. Safe to repeat.
    """
    import asyncio

    from swarm.db import provisioning
    from swarm.settings import Settings

    settings = Settings.load(with_stack=False)
    _report(asyncio.run(provisioning.provision(settings, os.environ.get("SWARM_METRICS_TOKEN"))))


def _report(applied: list[str]) -> None:
    print(f"Migrated to {' and '.join(applied)}." if applied else "The schema is up to date.")


Config = Annotated[Path | None, typer.Option(help="The graphs to serve. [default: ./langgraph.json, if it exists]")]


def load_application(config: Path | None) -> tuple[Application, Settings]:
    from swarm.runtime.project import Project

    path = config or Path("langgraph.json")
    project = Project.read(path) if config or path.exists() else Project(graphs={})
    project.activate()
    os.environ["LANGGRAPH_STRICT_MSGPACK"] = "true"  # LangGraph reads it when it is imported

    from swarm.runtime.graphs import Application
    from swarm.settings import Settings

    settings = Settings.load()
    return Application.load(project, BUILT_IN_GRAPHS), settings


@commands.command()
def serve(config: Config = None, host: str = "127.0.0.1", port: int = 2024) -> None:
    """Serve LangGraph's HTTP protocol. Run as many as you like."""
    log_to_stderr()
    application, settings = load_application(config)

    import uvloop

    from swarm.server import app

    uvloop.run(app.serve(application, settings, host, port))


@commands.command()
def worker(
    config: Config = None,
    probe_port: Annotated[int | None, typer.Option(help="Answer GET /healthz here, once it holds a lease.")] = None,
    probe_host: str = "127.0.0.1",
) -> None:
    """Execute runs. On SIGTERM, finish the current steps and hand the runs to other workers."""
    log_to_stderr()
    application, settings = load_application(config)

    import uvloop

    from swarm.lineage.capture.attempts import Capture
    from swarm.runtime import probe
    from swarm.runtime.worker import run_worker

    async def work() -> None:
        run = partial(run_worker, application, settings, Capture())
        await (probe.beside(run, settings, probe_host, probe_port) if probe_port else run())
        # A sync node that outlasted the drain cannot be cancelled, and would hold up a normal exit.
        logging.shutdown()
        sys.stdout.flush()
        os._exit(0)

    loop = uvloop.new_event_loop()
    main = loop.create_task(work())
    while not main.done():
        # asyncio lets a node's sys.exit() stop the loop. It should fail that run alone.
        with contextlib.suppress(SystemExit):
            loop.run_until_complete(main)


@commands.command()
def mcp(
    stdio: Annotated[bool, typer.Option("--stdio", help="Serve one client, as the user of SWARM_TOKEN.")] = False,
    host: str = "127.0.0.1",
    port: int = 8765,
) -> None:
    """Serve the MCP tools for schema, cluster health and guarded reads."""
    import uvloop

    from mcp_server import server
    from swarm.settings import Settings

    log_to_stderr()
    settings = Settings.load()
    uvloop.run(server.serve_stdio(settings) if stdio else server.serve_http(settings, host, port))
