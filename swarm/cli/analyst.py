"""What an analyst types: `swarm demo` and `swarm ask`."""

import sys
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from swarm.cli import memory, teaching
from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, note, print_json, print_markdown
from swarm.errors import BadInput, SwarmError

if TYPE_CHECKING:
    from swarm.client import AsyncClient

commands = typer.Typer()
commands.add_typer(memory.commands, name="memory")
commands.add_typer(teaching.commands, name="teach")


@commands.command()
def demo() -> None:
    """Start everything, load made-up data, and answer a question about it."""
    import tempfile

    from swarm.analyst import library
    from swarm.cli import asking
    from swarm.cli.stack import print_dashboard_link, summary
    from swarm.loading import tables
    from swarm.local import sample, stack

    state = stack.up(stack.Options(with_model=True))
    rows = sample.rows(date.today())

    async def work(client: AsyncClient) -> dict[str, Any]:
        db, user = client.db, client.user
        if await tables.comment_on(db, user, sample.TABLE) not in (None, sample.LABEL):
            raise BadInput(f"You have a table {sample.TABLE!r} of your own. Run the demo in another SWARM_HOME.")
        note(f"Loading a made-up table {sample.TABLE!r} and made-up market notes")
        with tempfile.NamedTemporaryFile("w", suffix=".csv") as file:
            print(*(",".join(map(str, row)) for row in [sample.Row._fields, *rows]), sep="\n", file=file, flush=True)
            await tables.load(db, user, sample.TABLE, Path(file.name), replace=True, comment=sample.LABEL)
        await library.add(db, user, sample.NOTES_SOURCE, sample.notes(date.today()), sample.TABLE)
        note(f"Asking: {sample.QUESTION}")
        return await asking.ask(client, sample.QUESTION, "refresh")

    answer = with_client(work)
    print_markdown(answer["report"])
    print_dashboard_link()
    print(f"Still running: {summary(state)}. Try `swarm ask`, or stop them with `swarm down`.")
    if not answer["verified"] or [row[0] for row in answer["queries"][0]["rows"]] != sample.fastest_growing(rows):
        raise SwarmError("The demo's report is not verified, or does not match the sample data.")


@commands.command()
def ask(
    question: str,
    reuse: Annotated[bool, typer.Option("--reuse", help="Take a remembered report if one is offered.")] = False,
    refresh: Annotated[bool, typer.Option("--refresh", help="Work the answer out again.")] = False,
    thread: Annotated[
        str | None, typer.Option(help="A name for a conversation, to ask follow-up questions in.")
    ] = None,
    chart: Annotated[Path | None, typer.Option(help="Write the report's chart to this SVG file.")] = None,
    pdf: Annotated[Path | None, typer.Option(help="Write the report to this PDF file.")] = None,
    as_json: JsonFlag = False,
) -> None:
    """Ask the analyst a business question about your tables."""
    from swarm.analyst.language.clauses import clean
    from swarm.cli import asking

    if reuse and refresh:
        raise BadInput("Choose --reuse or --refresh, not both.")
    for file in filter(None, [chart, pdf]):
        if file.is_dir() or not file.parent.is_dir():
            raise BadInput(f"Cannot write {file}: it is a folder, or its folder does not exist.")
    question = clean(question)
    can_prompt = sys.stdin.isatty() and sys.stderr.isatty() and not as_json
    wish = "reuse" if reuse else "refresh" if refresh else "ask" if can_prompt else None
    answer = with_client(lambda client: asking.ask(client, question, wish, thread))
    if answer["reused"]:
        note(f"{asking.describe(answer['offer'])}\nReusing that report. Its queries still give the same rows.")
    print_json(answer) if as_json else print_markdown(answer["report"])
    if chart and answer["charts"]:
        chart.write_text(answer["charts"][0]["svg"], encoding="utf-8")
    elif chart:
        note("No chart fits this report, so none was written.")
    if pdf:
        from swarm.analyst.export.files import as_pdf

        pdf.write_bytes(as_pdf(answer, date.today()))
    if answer["queries"] and not as_json:
        note(f"This was run {answer['offer']['run_id'] if answer['reused'] else answer['run_id']}.")
    if answer["failure"]:
        raise SwarmError(answer["failure"])
