"""The local stack: `swarm up`, `down`, `open`, `status`, `env` and `logs`."""

import json
import shlex
import time
from collections import deque
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.output import JsonFlag, print_json, print_table, printable
from swarm.errors import BadInput

if TYPE_CHECKING:
    from swarm.local.state import State
    from swarm.settings import Settings

commands = typer.Typer()


class EngineName(StrEnum):
    postgres = "postgres"
    cockroach = "cockroach"


@commands.command()
def up(
    workers: Annotated[int | None, typer.Option(min=0, max=64, help="[default: as last time, or 2]")] = None,
    config: Annotated[Path | None, typer.Option(help="A langgraph.json with your graphs.")] = None,
    with_model: Annotated[
        bool | None,
        typer.Option("--with-model/--no-model", help="Only the analyst needs one. [default: as last time, or with]"),
    ] = None,
    engine: Annotated[EngineName | None, typer.Option(help="[default: postgres]")] = None,
    nodes: Annotated[int | None, typer.Option(min=1, max=9, help="CockroachDB nodes. [default: 3]")] = None,
    reload: Annotated[bool, typer.Option("--reload", help="Load your graphs again whenever you edit them.")] = False,
) -> None:
    """Start a database, a model, the servers and workers in the background. Restarts only what is missing."""
    from swarm.local import stack

    state = stack.up(stack.Options(workers, config, engine and engine.value, nodes, with_model, reload))
    print(f"Running: {summary(state)}.")
    print(f"The server is at {stack.written_settings()['SWARM_URL']}. `swarm env` prints your token.")
    print_dashboard_link()
    if state.own_database_url:
        print(f"To let the analyst read a table of yours: GRANT SELECT ON your_table TO {state.login};")


@commands.command()
def down(
    delete_data: Annotated[
        bool, typer.Option("--delete-data", help="Also delete the stack's own database, for good.")
    ] = False,
) -> None:
    """Stop the local stack. Its data stays."""
    from swarm.local import stack

    stack.down(delete_data=delete_data)
    print("Stopped, and the data is deleted." if delete_data else "Stopped.")


@commands.command("open")
def open_dashboard(
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the link.")] = False,
) -> None:
    """Open the dashboard, signed in by a link that works once."""
    import webbrowser

    from swarm.settings import Settings

    print(link := _sign_in_link(Settings.load()), flush=True)
    if not no_browser:
        webbrowser.open(link)


def print_dashboard_link() -> None:
    """For the local stack's own user, whatever the environment names."""
    from swarm.local import stack
    from swarm.settings import Settings

    written = stack.written_settings()
    own = {name: written[f"SWARM_{name.upper()}"] for name in ("url", "token", "database_url")}
    print(f"Dashboard: {_sign_in_link(Settings.load().overridden(**own))}")
    print("That link signs you in once, within ten minutes. `swarm open` makes another.")


def _sign_in_link(settings: Settings) -> str:
    import asyncio

    from swarm.db import sessions
    from swarm.db.database import Database

    async def work() -> str:
        async with Database.from_settings(settings, size=1) as db:
            return await sessions.link(db, settings.require("url"), settings.require("token"))

    return asyncio.run(work())


@commands.command()
def status(as_json: JsonFlag = False) -> None:
    """Show what is running."""
    from swarm.local.processes import Processes
    from swarm.settings import home

    state = _existing_stack()
    processes = Processes(state)
    alive = {name: process.pid for name in state.processes if (process := processes.find(name))}
    entries = [{"name": name, "pid": pid, "port": state.ports.get(name)} for name, pid in alive.items()]
    if as_json:
        return print_json(
            {
                "home": home(),
                "engine": state.engine,
                "model": state.model,
                "login": state.login,
                "workers": [{"name": name, "pid": pid} for name, pid in alive.items() if name.startswith("worker")],
                "services": [entry for entry in entries if entry["port"]],
                "dead": [name for name in state.processes if name not in alive],
            }
        )
    print(f"Home {home()}, engine {state.engine}, model {state.model or 'none'}, login {state.login}")
    if not state.processes:
        return print("Nothing is running. Start it with `swarm up`.")
    print_table(
        ["process", "state", "pid", "port"],
        [(n, "running" if n in alive else "dead", alive.get(n), state.ports.get(n)) for n in sorted(state.processes)],
    )
    return print("`swarm up` restarts what is dead.") if len(alive) < len(state.processes) else None


@commands.command()
def env() -> None:
    """Print the variables that lead to the local stack, for `eval "$(swarm env)"`."""
    from dotenv import dotenv_values

    from swarm.settings import stack_settings_file

    _existing_stack()
    values = dotenv_values(stack_settings_file(), interpolate=False)
    for name in ("SWARM_URL", "SWARM_TOKEN", "SWARM_MCP_URL", "SWARM_DATABASE_URL"):
        print(f"export {name}={shlex.quote(values.get(name) or '')}")


@commands.command()
def logs(
    name: Annotated[str, typer.Argument(help="Only processes whose name begins so, such as `worker`.")] = "",
    lines: Annotated[int, typer.Option("--lines", "-n", min=0, help="From the end of each log.")] = 40,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new lines.")] = False,
) -> None:
    """Print the processes' logs."""
    from swarm.local.processes import log_file

    _existing_stack()
    known = sorted(log_file("any").parent.glob("*.log"))
    files = {path.stem: path.open(errors="replace") for path in known if path.stem.startswith(name)}
    if not files:
        raise BadInput(f"There is no log named {name!r}. There are: {', '.join(path.stem for path in known)}.")
    keep: int | None = lines
    while True:
        for process, file in files.items():
            for line in deque(file, keep):
                print(f"{process:>10} | {printable(_readable(line))}", flush=True)
        if not follow:
            return
        keep = None
        time.sleep(0.2)


def _readable(line: str) -> str:
    try:
        entry = json.loads(line)
        run = f" [run {entry['run_id']}]" if "run_id" in entry else ""
        return f"{entry['time']} {entry['level']}{run} {entry['message']}\n{entry.get('exc_info', '')}".rstrip()
    except ValueError, KeyError, TypeError:
        return line.rstrip()


def summary(state: State) -> str:
    database = "CockroachDB" if state.engine == "cockroach" else "PostgreSQL"
    parts = [f"your {database}" if state.own_database_url else database]
    parts += ["Ollama"] * ("ollama" in state.processes)
    return f"{', '.join(parts)}, the server, the MCP server and {state.workers} worker{'s' * (state.workers != 1)}"


def _existing_stack() -> State:
    from swarm.local.state import State
    from swarm.settings import home

    if (state := State.read()) and state.login:
        return state
    raise BadInput(f"There is no local stack in {home()}. Start one with `swarm up`.")
