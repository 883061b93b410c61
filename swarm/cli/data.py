"""A user's own data: `swarm load`, `unload` and `sql`."""

import atexit
import contextlib
import gc
import sys
import time
from collections.abc import Callable, Iterator
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, note, print_json, print_table, printable
from swarm.errors import BadInput

if TYPE_CHECKING:
    from swarm.client import AsyncClient

commands = typer.Typer()

_PROGRESS_SECONDS = 3
_ROLES_THAT_LOAD = ("ask", "operate")


class Dates(StrEnum):
    dmy = "dmy"
    mdy = "mdy"
    ymd = "ymd"


class DecimalMark(StrEnum):
    point = "point"
    comma = "comma"


@commands.command()
def load(
    file: Annotated[Path, typer.Argument(help="CSV, TSV (also gzipped), XLSX or Parquet; or notes as .md or .txt.")],
    table: Annotated[
        str | None, typer.Option(help="The table's name. For notes: use them only with this table.")
    ] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Replace the table if it exists.")] = False,
    dates: Annotated[Dates | None, typer.Option(help="How to read a date such as 01/02/2026.")] = None,
    decimal: Annotated[DecimalMark | None, typer.Option(help="The decimal mark, for a number such as 1.234.")] = None,
    encoding: Annotated[str | None, typer.Option(help="If it is not UTF-8, UTF-16 or Windows-1252.")] = None,
    sheet: Annotated[str | None, typer.Option(help="Which sheet of a workbook.")] = None,
    header_line: Annotated[int | None, typer.Option(min=1, help="The line that names the columns.")] = None,
) -> None:
    """Load a table to ask about, or notes for the research agent."""
    _tune_for_loading()
    import asyncio

    from swarm.db.database import Database
    from swarm.db.users import User, user_of_token
    from swarm.loading import files, tables
    from swarm.loading.contents import Options
    from swarm.local import sample
    from swarm.settings import Settings

    if not file.is_file():
        raise BadInput(f"There is no file {file}.")
    options = Options(dates=dates, decimal=decimal, encoding=encoding, sheet=sheet, header_line=header_line)

    async def add_notes(db: Database, user: User) -> str:
        from swarm.analyst import library

        count = await library.add(db, user, file.name, files.read_notes(file, options), table)
        return f"Added {count} passages from {file.name} to your library."

    async def add_table(db: Database, user: User) -> str:
        name = table or files.table_name(file)
        with _row_counter(file.name) as show:
            loaded = await tables.load(db, user, name, file, options, replace=replace, on_rows=show)
        columns = ", ".join(f"{column.name} ({column.type.lower()})" for column in loaded.columns)
        if await tables.comment_on(db, user, sample.TABLE) == sample.LABEL:
            note(f"The demo's made-up table may answer your questions too. To remove it: swarm unload {sample.TABLE}")
        return "\n".join([f"Loaded {loaded.rows:,} rows into {name}: {columns}.", *loaded.notes])

    async def work() -> str:
        settings = Settings.load()
        async with Database.from_settings(settings, size=1) as db:  # the client would import the whole runtime
            user = await user_of_token(db, settings.require("token"))
            user.require(*_ROLES_THAT_LOAD)
            return await (add_notes if files.is_notes(file, options) else add_table)(db, user)

    print(printable(asyncio.run(work())))


@commands.command()
def unload(table: str, yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False) -> None:
    """Delete a table and its rows."""
    from swarm.analyst import library
    from swarm.loading import tables
    from swarm.local import sample

    async def work(client: AsyncClient) -> None:
        db, user = client.db, client.user
        user.require(*_ROLES_THAT_LOAD)
        if await tables.comment_on(db, user, table) == sample.LABEL:  # or they would explain a real table of that name
            await library.forget(db, user, sample.NOTES_SOURCE)
        await tables.unload(db, user, table)

    if not yes:
        typer.confirm(printable(f"Delete the table {table!r} and its rows, for good?"), abort=True, err=True)
    with_client(work)
    print(printable(f"Deleted {table}."))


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


def _tune_for_loading() -> None:
    """Together these save a sixth of the time that half a million rows take."""
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)  # or the exit searches the libraries' objects for garbage
    sys.setswitchinterval(0.0002)  # the database idles while the sending thread waits for the reading one


@contextlib.contextmanager
def _row_counter(name: str) -> Iterator[Callable[[int], object]]:
    """One line that changes on a terminal, and a line every few seconds in a log."""
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        with Console(stderr=True).status(Text(printable(f"Reading {name}"))) as status:
            yield lambda rows: status.update(Text(printable(f"Loading {name}: {rows:,} rows")))
        return
    due = time.monotonic() + _PROGRESS_SECONDS

    def log(rows: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            note(f"Loading {name}: {rows:,} rows")

    yield log
