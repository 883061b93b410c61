"""What an analyst types: `swarm demo`, `ask`, `load`, `sql` and `memory search`."""

import sys
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from swarm.cli.output import JsonFlag, note, print_json, print_markdown, print_table, printable
from swarm.errors import BadInput, SwarmError, TooLarge

commands = typer.Typer()
memory_commands = typer.Typer(help="Past reports.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(memory_commands, name="memory")

MAX_NOTES_BYTES = 5 << 20


class Dates(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


@commands.command()
def demo() -> None:
    """Start everything, load made-up data, and answer a question about it."""
    import asyncio
    import tempfile
    from datetime import date

    from swarm.analyst import library, tables
    from swarm.analyst.csv_file import CsvFile
    from swarm.cli import asking
    from swarm.cli.stack import summary
    from swarm.local import sample, stack
    from swarm.runtime.client import AsyncClient

    state = stack.up(stack.Options())
    rows = sample.rows(date.today())

    async def work() -> dict[str, Any]:
        async with AsyncClient() as runs:
            if await tables.comment_on(runs.db, runs.user, sample.TABLE) not in (None, sample.LABEL):
                raise BadInput(f"You have a table {sample.TABLE!r} of your own. Run the demo in another SWARM_HOME.")
            note(f"Loading a made-up table {sample.TABLE!r} and made-up market notes")
            with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
                print(
                    *(",".join(map(str, row)) for row in [sample.Row._fields, *rows]), sep="\n", file=file, flush=True
                )
                csv = CsvFile(Path(file.name))
                await tables.load(runs.db, runs.user, sample.TABLE, csv, replace=True, comment=sample.LABEL)
            await library.add(runs.db, runs.user, sample.NOTES_SOURCE, sample.notes(date.today()), sample.TABLE)
            note(f"Asking: {sample.QUESTION}")
            return await asking.ask(runs, sample.QUESTION, "refresh")

    answer = asyncio.run(work())
    print_markdown(answer["report"])
    print(f"Still running: {summary(state)}. Try `swarm ask`, or stop them with `swarm down`.")
    if not answer["verified"] or [row[0] for row in answer["queries"][0]["rows"]] != sample.fastest_growing(rows):
        raise SwarmError("The demo's report is not verified, or does not match the sample data.")


@commands.command()
def ask(
    question: str,
    reuse: Annotated[bool, typer.Option("--reuse", help="Take a remembered report if one is offered.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Work the answer out again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Ask the analyst a business question about your tables."""
    import asyncio

    from swarm.analyst.language.clauses import clean
    from swarm.cli import asking
    from swarm.runtime.client import AsyncClient

    if reuse and refresh:
        raise BadInput("Choose --reuse or --refresh, not both.")
    question = clean(question)
    can_prompt = sys.stdin.isatty() and sys.stderr.isatty() and not as_json
    memory = "reuse" if reuse else "refresh" if refresh else "ask" if can_prompt else None

    async def work() -> dict[str, Any]:
        async with AsyncClient() as runs:
            return await asking.ask(runs, question, memory)

    answer = asyncio.run(work())
    if answer["reused"]:
        note(f"Reusing the report of {answer['offer']['created_at'][:10]}. Its queries still give the same rows.")
    print_json(answer) if as_json else print_markdown(answer["report"])
    if answer["failure"]:
        raise SwarmError(answer["failure"])


@commands.command()
def load(
    file: Annotated[Path, typer.Argument(help="A CSV file, or notes in Markdown or plain text.")],
    table: Annotated[
        str | None, typer.Option(help="The table's name. For notes: use them only with this table.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the table if it exists.")] = False,
    dates: Annotated[Dates | None, typer.Option(help="How to read a date such as 01/02/2026.")] = None,
) -> None:
    """Load a table to ask about, or notes for the research agent."""
    import asyncio
    import re

    from swarm.analyst import library, tables
    from swarm.analyst.csv_file import CsvFile
    from swarm.runtime.client import AsyncClient

    if not file.is_file():
        raise BadInput(f"There is no file {file}.")
    name = file.name.lower().removesuffix(".gz")

    async def work() -> str:
        async with AsyncClient() as runs:
            if file.suffix.lower() in (".md", ".markdown", ".txt"):
                count = await library.add(runs.db, runs.user, file.name, _read_notes(file), table)
                return f"Added {count} passages from {file.name} to your library."
            if not name.endswith((".csv", ".tsv")):
                raise BadInput(f"Cannot load {file.name}: save a table as .csv, and notes as .md or .txt.")
            csv = CsvFile(file, dates)
            target = table or re.sub(r"\W+", "_", Path(name).stem).strip("_")
            await tables.load(runs.db, runs.user, target, csv, replace=replace)
            columns = ", ".join(f"{column.name} ({column.type.lower()})" for column in csv.columns)
            return "\n".join([f"Loaded {csv.row_count:,} rows into {target}: {columns}.", *csv.notes])

    print(printable(asyncio.run(work())))


@commands.command()
def sql(query: str, as_json: JsonFlag = False) -> None:
    """Run one SELECT under your own read-only login."""
    import asyncio

    from swarm.durable.tools import as_token_holder
    from swarm.settings import Settings

    async def work() -> dict[str, Any]:
        async with as_token_holder(Settings.load()) as tools:
            return await tools.call("run_query", sql=query)

    result = asyncio.run(work())
    print_json(result) if as_json else print_table(result["columns"], result["rows"])
    if result["truncated"]:
        note(f"Only the first {len(result['rows']):,} rows are shown.")


@memory_commands.command()
def search(question: str, as_json: JsonFlag = False) -> None:
    """List the reports that would be offered for a question."""
    import asyncio

    from swarm.analyst import memory
    from swarm.analyst.language.clauses import clean
    from swarm.durable.tools import as_token_holder
    from swarm.runtime.client import AsyncClient
    from swarm.settings import Settings

    settings, question = Settings.load(), clean(question)

    async def work() -> list[dict[str, Any]]:
        async with AsyncClient() as runs:
            user_id = runs.user.user_id
            if not (nominated := await memory.nominees(runs.db, user_id, question, settings.memory_threshold)):
                return []
            async with as_token_holder(settings) as tools:
                return await memory.offers(runs.db, tools, user_id, question, nominated)

    offers = list(map(memory.describe, asyncio.run(work())))
    if as_json:
        print_json(offers)
    elif offers:
        print_table(list(offers[0]), [list(offer.values()) for offer in offers])
    else:
        print("No remembered report would be offered.")


def _read_notes(file: Path) -> str:
    if file.stat().st_size > MAX_NOTES_BYTES:
        raise TooLarge(f"A file of notes is at most {MAX_NOTES_BYTES >> 20} MiB.")
    try:
        return file.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise BadInput(f"Cannot read {file}: it is not UTF-8. Save it as UTF-8.") from None
