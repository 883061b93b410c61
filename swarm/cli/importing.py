"""`swarm import`."""

from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, note, print_json
from swarm.errors import SwarmError

if TYPE_CHECKING:
    from swarm.client import AsyncClient

commands = typer.Typer()

AT_ONCE = 32


@commands.command("import")
def import_threads(
    graph: Annotated[str, typer.Option(help="The graph that wrote them, by its name in langgraph.json.")],
    source: Annotated[
        str | None, typer.Argument(envvar="SWARM_IMPORT_URL", help="The stock saver's database. [default: ours]")
    ] = None,
    schema: Annotated[str, typer.Option(help="Where its tables are.")] = "public",
    threads: Annotated[list[str] | None, typer.Option("--thread", help="Only this one. May be repeated.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Copy threads from the tables of LangGraph's Postgres saver. Paused ones resume here. Safe to repeat."""
    import asyncio

    from swarm.db.database import Database
    from swarm.runtime.admission import require_graph
    from swarm.runtime.importing import Importer, Outcome

    async def work(client: AsyncClient) -> list[Outcome]:
        await require_graph(client.db, graph)
        async with Database(source or client.db.url, schema=schema, size=4) as db:
            importer, outcomes = Importer(db, client.db, client.user, graph), []
            known = await importer.thread_ids()
            waiting = iter(dict.fromkeys(threads or known))

            async def copy_some() -> None:
                for thread_id in waiting:
                    outcomes.append(await importer.copy(thread_id))
                    if len(outcomes) % 1000 == 0:
                        note(f"{len(outcomes):,} of {len(threads or known):,} threads")

            await asyncio.gather(*(copy_some() for _ in range(AT_ONCE)))
            return sorted(outcomes)

    outcomes = with_client(work)
    done = [each for each in outcomes if not each.problem]
    if as_json:
        print_json([each._asdict() for each in outcomes])
    else:
        checkpoints, paused = sum(each.checkpoints for each in done), sum(each.is_paused for each in done)
        print(f"Imported {len(done):,} threads, {paused:,} of them paused, with {checkpoints:,} new checkpoints.")
        for each in outcomes:
            if each.problem:
                note(f"Thread {each.thread_id}: {each.problem}")
    if len(done) < len(outcomes):
        raise SwarmError(f"{len(outcomes) - len(done):,} threads were not imported.")
