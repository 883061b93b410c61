"""`swarm teach`: definitions, preferences and approved queries."""

from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, note, print_json, print_table
from swarm.cli.run_ids import RunName, with_run
from swarm.errors import BadInput

if TYPE_CHECKING:
    from swarm.client import AsyncClient

commands = typer.Typer(help="Tell the analyst what your words mean.", no_args_is_help=True, rich_markup_mode=None)


@commands.command()
def define(term: str, meaning: str) -> None:
    """Define a term, as in: define revenue "quantity times price"."""
    from swarm.analyst import glossary

    lesson = with_client(lambda client: glossary.teach(client.db, client.user, "definition", term, meaning))
    note(f"From now on, {lesson.term} means {lesson.meaning}.")


@commands.command()
def prefer(name: str, value: str) -> None:
    """Set fiscal-year-start to a month, or currency to a code such as EUR."""
    from swarm.analyst import glossary

    lesson = with_client(lambda client: glossary.teach(client.db, client.user, "preference", name, value))
    note(f"From now on, {lesson.term} is {lesson.meaning}.")


@commands.command()
def approve(run: RunName) -> None:
    """Approve the queries of a report as the answers to their questions."""
    from swarm.analyst import glossary
    from swarm.analyst.memory import store

    async def work(client: AsyncClient, run_id: UUID) -> None:
        remembered = await store.own(client.db, store.Reader.of(client.user), run_id)
        for finding in remembered.findings:
            await glossary.teach(client.db, client.user, "example", finding.question, finding.sql or "")
            note(f"Approved the query for: {finding.question}")

    with_run(run, work)


@commands.command()
def example(question: str, sql: Annotated[str, typer.Argument(help="One SELECT.")]) -> None:
    """Give the query that answers a question."""
    from swarm.analyst import glossary
    from swarm.durable.tools import as_token_holder
    from swarm.errors import ToolFailed

    async def work(client: AsyncClient) -> None:
        try:
            async with as_token_holder(client.settings) as tools:
                await tools.call("run_query", sql=sql, max_rows=1)
        except ToolFailed as error:
            raise BadInput(f"The query was not saved. {error}") from None
        await glossary.teach(client.db, client.user, "example", question, sql.strip().removesuffix(";"))
        note(f"Approved the query for: {question}")

    with_client(work)


@commands.command("list")
def list_lessons(as_json: JsonFlag = False) -> None:
    """List what you have taught."""
    from swarm.analyst import glossary

    lessons = with_client(lambda client: glossary.read(client.db, client.user.user_id)).lessons
    if as_json:
        print_json([lesson._asdict() for lesson in lessons])
    elif lessons:
        print_table(glossary.Lesson._fields, lessons)
    else:
        print("You have taught nothing yet.")


@commands.command()
def forget(term: Annotated[str, typer.Argument(help="A term, a preference or an example's question.")]) -> None:
    """Remove something that you taught."""
    from swarm.analyst import glossary

    with_client(lambda client: glossary.forget(client.db, client.user.user_id, term))
    note(f"Forgot {term}.")
