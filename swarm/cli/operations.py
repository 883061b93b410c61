"""`swarm inbox`, `approve`, `reject`, `resolve`, `cancel`, `retry`, `prune` and `vault`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from uuid import UUID

import typer

from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, parse_period, print_json, print_table, printable
from swarm.cli.run_ids import RunName, with_run
from swarm.errors import BadInput
from swarm.jsontext import parse_json

if TYPE_CHECKING:
    from swarm.client import AsyncClient
    from swarm.runtime.inbox import Item
    from swarm.runtime.runs import Run

Note = Annotated[str | None, typer.Option(help="Kept with the decision, and given to the graph.")]

_WHAT_TO_DO = {
    "approval": "To decide an approval: `swarm approve ID` or `swarm reject ID`.",
    "effect": "To settle an effect, check with its provider. Then `swarm resolve ID --result JSON` goes on without"
    " sending it, and `swarm resolve ID --not-performed` sends it.",
    "rewind": "An effect with an `old_branch` was already sent before a rewind. `swarm resolve ID --result JSON` skips"
    " the new call, and `swarm resolve ID --not-performed` sends it as well, a second time.",
}

commands = typer.Typer()
vault_commands = typer.Typer(help="A thread's facts and notes.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(vault_commands, name="vault")


@commands.command()
def inbox(
    decided_too: Annotated[bool, typer.Option("--all", help="Also what has been decided.")] = False,
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 1000,
    as_json: JsonFlag = False,
) -> None:
    """List the approvals and the effects of unknown outcome that wait for a person."""
    items = with_client(lambda client: client.inbox(decided_too=decided_too, limit=limit))
    if as_json:
        return print_json([item._asdict() for item in items])
    if not items:
        return print("Nothing is waiting.")
    print_table(
        ["id", "kind", "graph", "thread", "status", "request"],
        [(i.id, i.kind, i.graph, i.thread_id, _state(i), json.dumps(i.request, ensure_ascii=False)) for i in items],
    )
    for kind in sorted({_kind_of(item) for item in items if item.status == "open"}):
        print(_WHAT_TO_DO[kind])
    return None


@commands.command()
def approve(id: UUID, note: Note = None, as_json: JsonFlag = False) -> None:
    """Approve a request from the inbox."""
    _show_item(with_client(lambda client: client.approve(id, note)), as_json)


@commands.command()
def reject(id: UUID, note: Note = None, as_json: JsonFlag = False) -> None:
    """Reject a request from the inbox."""
    _show_item(with_client(lambda client: client.reject(id, note)), as_json)


@commands.command()
def resolve(
    id: UUID,
    result: Annotated[str | None, typer.Option(help="It happened, and this JSON is its result.")] = None,
    not_performed: Annotated[bool, typer.Option("--not-performed", help="It did not happen: send it again.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Settle an effect of unknown outcome, after checking with its provider."""
    if not_performed == (result is not None):
        raise BadInput("Give either --result JSON or --not-performed.")
    value = None if result is None else parse_json("--result", result)
    _show_item(with_client(lambda client: client.resolve(id, performed=not not_performed, result=value)), as_json)


@commands.command()
def cancel(run: RunName, as_json: JsonFlag = False) -> None:
    """Stop a run and its descendants. Its finished steps stay."""
    _show_run(with_run(run, lambda client, run_id: client.cancel(run_id)), as_json)


@commands.command()
def retry(run: RunName, as_json: JsonFlag = False) -> None:
    """Let a failed, cancelled or parked run go on from its last good step."""
    _show_run(with_run(run, lambda client, run_id: client.retry(run_id)), as_json)


@commands.command()
def prune(
    older_than: Annotated[str, typer.Option(help="Such as 30d, 12h, 5m or 0s.")] = "30d",
    delete: Annotated[bool, typer.Option("--delete", help="Also delete the threads' last state and vault.")] = False,
    as_json: JsonFlag = False,
) -> None:
    """Forget the history of idle threads, and runs that have ended. Whatever is paused or still needed stays."""

    from swarm.runtime import pruning

    period = parse_period("--older-than", older_than)
    threads, runs = with_client(lambda client: pruning.prune(client.db, client.user, period, delete=delete))
    print_json({"threads": threads, "runs": runs}) if as_json else print(f"Pruned {threads} threads and {runs} runs.")


@vault_commands.command()
def export(thread: str, folder: Path) -> None:
    """Write a thread's vault as INDEX.md, facts.json and notes/*.md, into a folder that is new or empty."""
    from urllib.parse import quote

    from swarm.journal.vault import Contents, Vault
    from swarm.runtime.threads import Threads

    async def read(client: AsyncClient) -> Vault:
        return await Vault.read(client.db, (await Threads(client.db, client.user).get(thread)).thread)

    contents = with_client(read).contents
    if contents == Contents():
        raise BadInput(f"Thread {thread} has no vault.")
    if folder.exists() and any(folder.iterdir()):
        raise BadInput(f"{folder} is not empty.")
    files = {"INDEX.md": contents.index(), "facts.json": json.dumps(contents.facts, indent=2) + "\n"}
    for number, (name, text) in enumerate(contents.notes.items(), 1):
        files[f"notes/{number:03}-{quote(name, safe=' ')[:200]}.md"] = text
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text, encoding="utf-8", errors="replace")
    print(f"Wrote {len(files)} files into {folder}.")


def _kind_of(item: Item) -> str:
    return "rewind" if item.kind == "effect" and "old_branch" in item.request else item.kind


def _state(item: Item) -> str:
    if item.decided_at and item.decided_by and item.status != "open":  # a decided item can come back
        return f"{item.status} by {item.decided_by} at {item.decided_at.astimezone():%F %T}"
    return item.status


def _show_item(item: Item, as_json: bool) -> None:
    print_json(item._asdict()) if as_json else print(printable(f"{item.id}: {_state(item)}"))


def _show_run(run: Run, as_json: bool) -> None:
    print_json(run._asdict()) if as_json else print(f"Run {run.run_id}: {run.status}")
