"""`swarm run` and `swarm runs`."""

import json
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

import typer

from swarm.cli.connecting import with_runs
from swarm.cli.output import JsonFlag, print_json, print_table, printable
from swarm.cli.run_ids import run_id_of
from swarm.errors import BadInput, SwarmError
from swarm.jsontext import parse_json

if TYPE_CHECKING:
    from swarm.runtime.runs import Run, Runs

commands = typer.Typer()


@commands.command()
def run(
    graph: Annotated[str, typer.Argument(help="Its name in langgraph.json.")],
    input: Annotated[str, typer.Option(help="The graph's input, as JSON.")] = "{}",
    thread: Annotated[str | None, typer.Option(help="Go on with this thread rather than a new one.")] = None,
    resume: Annotated[str | None, typer.Option(help="The answer to the thread's interrupt, as JSON.")] = None,
    key: Annotated[str | None, typer.Option(help="An idempotency key: a repeat gives the first run.")] = None,
    priority: Annotated[int, typer.Option(help="Higher goes first.")] = 0,
    delay: Annotated[float, typer.Option(help="Seconds before it may start.")] = 0,
    retries: Annotated[int, typer.Option(help="How often to go on after a node has raised.")] = 0,
    timeout: Annotated[float | None, typer.Option(help="Seconds that one attempt may take.")] = None,
    budget: Annotated[str | None, typer.Option(help="JSON with any of tokens, money, seconds and steps.")] = None,
    abandon: Annotated[bool, typer.Option("--abandon", help="Give up the thread's half-done step.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it ends or needs a person.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Queue a run of a graph."""
    if resume is not None and not thread:
        raise BadInput("--resume needs --thread.")
    given = parse_json("--input", input) if resume is None else parse_json("--resume", resume)

    limits = None if budget is None else parse_json("--budget", budget)

    async def work(runs: Runs) -> None:
        if resume is not None and thread:
            run_id = await runs.resume(graph, given, thread_id=thread)
        else:
            run_id = await runs.start(
                graph,
                given,
                thread_id=thread,
                idempotency_key=key,
                priority=priority,
                delay=delay,
                retries=retries,
                timeout=timeout,
                budget=limits,
                abandon=abandon,
            )
        await report(runs, run_id, {}, wait=wait, as_json=as_json)

    with_runs(work)


async def report(runs: Runs, run_id: UUID, more: dict[str, Any], *, wait: bool, as_json: bool) -> None:
    from swarm.cli.following import follow

    if wait:
        async for _ in follow(runs, run_id):
            pass
    details = await _details(runs, await runs.get(run_id)) | more
    _show(details, as_json)
    if wait and details["error"]:
        raise SwarmError(f"The run did not succeed: {printable(' '.join(details['error'].split()))}")


@commands.command("runs")
def list_runs(
    name: Annotated[str | None, typer.Argument(metavar="[RUN]", help="Show this run, with its result.")] = None,
    status: Annotated[str | None, typer.Option(help="Only runs with this status.")] = None,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 50,
    as_json: JsonFlag = False,
) -> None:
    """List runs, newest first."""

    async def work(runs: Runs) -> None:
        if name is not None:
            return _show(await _details(runs, await runs.get(await run_id_of(runs, name))), as_json)
        recent = await runs.recent(limit, status)
        if as_json:
            return print_json([each._asdict() for each in recent])
        return print_table(
            ["run", "graph", "status", "attempts", "created", "error"],
            [
                (r.run_id, r.graph, r.status, r.attempts, f"{r.created_at.astimezone():%F %T}", (r.error or "")[:60])
                for r in recent
            ],
        )

    with_runs(work)


async def _details(runs: Runs, run: Run) -> dict[str, Any]:
    result = await runs.result(run) if (run.has_ended or run.needs_a_person) and not run.error else None
    return run._asdict() | ({"values": result.values, "interrupts": result.interrupts} if result else {})


def _show(details: dict[str, Any], as_json: bool) -> None:
    if as_json:
        return print_json(details)
    print(printable("Run {run_id} on thread {thread_id}: {status}".format(**details)))
    for part in ("values", "interrupts", "error"):
        if details.get(part):
            print(printable(f"{part}: {json.dumps(details[part], indent=2, ensure_ascii=False)}"))
    if details["status"] in ("paused", "parked") and not details["error"]:
        print("It waits for a person. `swarm inbox` shows what for.")
    return None
