"""`swarm memory`: past reports."""

from typing import TYPE_CHECKING, Annotated, Any

import typer

from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, note, print_json, print_table
from swarm.cli.run_ids import RunName, with_run

if TYPE_CHECKING:
    from swarm.client import AsyncClient

commands = typer.Typer(help="Past reports.", no_args_is_help=True, rich_markup_mode=None)


@commands.command()
def search(question: str, as_json: JsonFlag = False) -> None:
    """List the reports that would be offered for a question."""
    from swarm.analyst.language.clauses import clean
    from swarm.analyst.memory import offers, store
    from swarm.durable.tools import as_token_holder

    question = clean(question)

    async def work(client: AsyncClient) -> list[dict[str, Any]]:
        reader = store.Reader.of(client.user)
        if not (nominees := await store.nominate(client.db, reader, question, client.settings.memory_threshold)):
            return []
        async with as_token_holder(client.settings) as tools:
            return [offer.description async for offer in offers.among(client.db, tools, reader, question, nominees)]

    found = with_client(work)
    if as_json:
        print_json(found)
    elif found:
        print_table(list(found[0]), [list(offer.values()) for offer in found])
    else:
        print("No remembered report would be offered.")


@commands.command()
def share(run: RunName, stop: Annotated[bool, typer.Option("--stop", help="Stop sharing it.")] = False) -> None:
    """Offer your report, with the notes that it quotes, to colleagues who may run its queries."""
    from swarm.analyst.memory import store

    with_run(
        run, lambda client, run_id: store.share(client.db, store.Reader.of(client.user), run_id, is_shared=not stop)
    )
    note("The report is yours alone again." if stop else "The report is shared.")


@commands.command()
def forget(run: RunName) -> None:
    """Stop offering your report, to you and to colleagues. Its run stays."""
    from swarm.analyst.memory import store

    with_run(run, lambda client, run_id: store.forget(client.db, store.Reader.of(client.user), run_id))
    note("The report is forgotten.")
