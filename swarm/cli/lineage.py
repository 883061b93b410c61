"""`swarm trace`, `why`, `affected`, `state`, `diff` and `rewind`."""

import json
from typing import TYPE_CHECKING, Annotated, Any
from uuid import UUID

import typer

from swarm.cli.output import JsonFlag, note, print_json, printable
from swarm.cli.run_ids import RunName, run_id_of, with_run
from swarm.cli.runs import report
from swarm.errors import BadInput
from swarm.jsontext import parse_json

if TYPE_CHECKING:
    from swarm.client import AsyncClient
    from swarm.lineage.rendering import Answer

commands = typer.Typer()

Detail = Annotated[bool, typer.Option("--detail", help="Fold nothing, and shorten no value.")]
Mermaid = Annotated[bool, typer.Option("--mermaid", help="Print a Mermaid flowchart.")]
All = Annotated[bool, typer.Option("--all", help="Also follow what a step could have read, and was not seen to.")]
At = Annotated[str | None, typer.Option(metavar="STEP", help="The state after this step, or at this checkpoint.")]


def _show(answer: Answer, as_json: bool, mermaid: bool = False) -> None:
    print_json(answer) if as_json else print(printable(answer.mermaid() if mermaid else answer.text()))


@commands.command()
def trace(run: RunName, detail: Detail = False, mermaid: Mermaid = False, as_json: JsonFlag = False) -> None:
    """Show what a run did: a summary, then its steps and calls."""
    _show(with_run(run, lambda client, run_id: client.trace(run_id, detail=detail)), as_json, mermaid)


@commands.command()
def why(
    run: RunName,
    subject: Annotated[str, typer.Argument(metavar="FIELD|NODE")],
    at: At = None,
    all: All = False,
    node: Annotated[bool, typer.Option("--node", help="It is the node, not the field of that name.")] = False,
    detail: Detail = False,
    mermaid: Mermaid = False,
    as_json: JsonFlag = False,
) -> None:
    """Show where a value came from, or why a node ran or was skipped."""
    _show(
        with_run(run, lambda client, run_id: client.why(run_id, subject, at=at, all=all, node=node, detail=detail)),
        as_json,
        mermaid,
    )


@commands.command()
def affected(
    run: RunName,
    node: str,
    all: All = False,
    detail: Detail = False,
    mermaid: Mermaid = False,
    as_json: JsonFlag = False,
) -> None:
    """Show what a node's writes reached."""
    _show(with_run(run, lambda client, run_id: client.affected(run_id, node, all=all, detail=detail)), as_json, mermaid)


@commands.command()
def state(run: RunName, at: At = None, as_json: JsonFlag = False) -> None:
    """Show a run's state, at its end or after a step."""
    _show(with_run(run, lambda client, run_id: client.state(run_id, at)), as_json)


@commands.command()
def diff(
    before: Annotated[str, typer.Argument(metavar="RUN[@STEP]")],
    after: Annotated[str, typer.Argument(metavar="RUN[@STEP]")],
    as_json: JsonFlag = False,
) -> None:
    """Show how two states differ: those of two runs, or of two steps."""
    (one, _, at), (other, _, other_at) = before.partition("@"), after.partition("@")

    async def work(client: AsyncClient, run_id: UUID) -> Answer:
        return await client.diff(run_id, await run_id_of(client, other), at=at or None, other_at=other_at or None)

    _show(with_run(one, work), as_json)


@commands.command()
def rewind(
    run: RunName,
    before: Annotated[str | None, typer.Option(metavar="NODE[@STEP]", help="The first node to run again.")] = None,
    step: Annotated[int | None, typer.Option(help="Which of its steps, if it ran several times.")] = None,
    values: Annotated[list[str] | None, typer.Option("--set", metavar="FIELD=JSON", help="May be repeated.")] = None,
    replace: Annotated[
        list[str] | None, typer.Option(metavar="CALL=JSON", help="A model's reply or a tool's result.")
    ] = None,
    repeat: Annotated[list[str] | None, typer.Option(metavar="EFFECT", help="Perform it again; '*' for all.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what is at stake.")] = False,
    wait: Annotated[bool, typer.Option("--wait", help="Wait until it ends or needs a person.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Fork a run before a step, with corrections, and go on from there. The original stays."""
    options: dict[str, Any] = {
        "step": step,
        "set": _pairs("--set", values),
        "replace": _pairs("--replace", replace),
        "repeat": repeat or (),
    }

    async def work(client: AsyncClient, run_id: UUID) -> None:
        plan = await client.rewind(run_id, before, **options, dry_run=True)
        if dry_run and as_json:
            return print_json(plan)
        if dry_run or not as_json:
            note(
                f"Rewinding to before {plan['before']} (step {plan['step']}). "
                + ("Since then:" if plan["at_stake"] else "No effect is at stake.")
            )
            for each in plan["at_stake"]:
                fate = "will be repeated" if each["repeats"] else "will not be repeated unasked"
                arguments = json.dumps(each["arguments"], ensure_ascii=False)
                note(f"  {each['kind']} {each['name']} {arguments}: {each['outcome']}, {fate}")
        if not dry_run:
            plan = await client.rewind(run_id, before, **options)
            await report(client, plan["run_id"], plan, wait=wait, as_json=as_json)
        return None

    with_run(run, work)


def _pairs(option: str, given: list[str] | None) -> dict[str, Any]:
    if malformed := [pair for pair in given or () if "=" not in pair]:
        raise BadInput(f"{option} takes NAME=JSON, not {malformed[0]!r}.")
    pairs = [pair.split("=", 1) for pair in given or ()]
    return {name: parse_json(f"The value of {option} {name} (put text in double quotes)", text) for name, text in pairs}
