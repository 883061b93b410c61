"""`swarm stats`, `audit` and `check`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from swarm.cli.connecting import with_client
from swarm.cli.output import JsonFlag, note, parse_period, print_json, print_table, printable
from swarm.cli.run_ids import run_id_of
from swarm.errors import SwarmError

if TYPE_CHECKING:
    from swarm.client import AsyncClient

commands = typer.Typer()

Since = Annotated[str, typer.Option(help="Such as 7d, 12h or 5m.")]


@commands.command()
def stats(
    by: Annotated[str, typer.Option(help="agent, user, graph or day.")] = "agent",
    since: Since = "7d",
    as_json: JsonFlag = False,
) -> None:
    """Show latency, tokens, cost and failures, and the targets that are breached."""
    from swarm.lineage.amounts import money

    def share(value: float | None) -> str:
        return "" if value is None else f"{value:.0%}"

    def cells(row: dict[str, Any]) -> dict[str, Any]:
        return {
            by: row[by],
            "calls": f"{row['calls']:,}",
            "mean ms": f"{row['mean_ms']:,.0f}",
            "p95 ms": f"{row['p95_ms']:,.0f}",
            "tokens in": f"{row['tokens_in']:,}",
            "out": f"{row['tokens_out']:,}",
            "context": share(row["mean_saturation"]),
            "cost": money(row["cost"], row["is_estimate"]) + "+" * bool(row["unpriced_calls"]),
            "share": share(row["spend_share"]),
            "wasted": money(row["wasted_cost"], row["is_estimate"]),
            "failed": share(row["failure_rate"]),
            "rejected": share(row["rejection_rate"]),
        }

    period = parse_period("--since", since)
    found = with_client(lambda client: client.stats(by, period))
    if as_json:
        return print_json(found)
    if not (rows := found["rows"]):
        return print("No agent has run in that time.")
    print_table(list(cells(rows[0])), [list(cells(row).values()) for row in rows])
    if any(row["is_estimate"] for row in rows):
        print("~ includes an estimate for a local model: its time, at SWARM_LOCAL_COST_PER_HOUR.")
    if any(row["unpriced_calls"] for row in rows):
        print("+ leaves out calls to a model that has no price in SWARM_PRICES.")
    for breach in found["breaches"]:
        print(printable("Breached: {agent} has {target} {value:.3g}, over the target of {limit:g}.".format(**breach)))
    return None


@commands.command()
def audit(
    user: Annotated[str | None, typer.Option(help="Only this user's.")] = None,
    run: Annotated[str | None, typer.Option(help="Only this run's.")] = None,
    since: Since = "7d",
    limit: Annotated[int, typer.Option(min=1, max=100_000)] = 100,
    as_json: JsonFlag = False,
) -> None:
    """List the SQL that agents ran or were refused, newest first."""
    period = parse_period("--since", since)

    async def work(client: AsyncClient) -> list[dict[str, Any]]:
        run_id = None if run is None else await run_id_of(client, run)
        return await client.audit(period, user=user, run_id=run_id, limit=limit)

    entries = with_client(work)
    if as_json:
        return print_json(entries)
    columns = ["user", "run_id", "agent", "outcome", "sql"]
    return print_table(
        ["at", *columns], [[f"{each['at'].astimezone():%F %T}", *(each[name] for name in columns)] for each in entries]
    )


@commands.command()
def check(
    thread: Annotated[str | None, typer.Option(help="Only this one.")] = None,
    config: Annotated[
        Path | None, typer.Option(help="The graphs whose rules must hold. [default: the local stack's]")
    ] = None,
    as_json: JsonFlag = False,
) -> None:
    """Verify the journal. Exits non-zero on damage."""
    from swarm.cli.processes import load_application
    from swarm.local.state import State

    stack = State.read()
    application, _ = load_application(config or (stack.config if stack else None))
    found = with_client(lambda client: client.check(thread, application.graphs, application.serde))
    if as_json:
        print_json(found)
    else:
        for fault in found["faults"]:
            print(printable("Thread {thread_id}: {kind}. {text}".format(**fault)))
        if found["graphs_not_loaded"]:
            note(f"Rules were not checked for {', '.join(found['graphs_not_loaded'])}. Give their --config.")
        print(f"Checked {found['threads']:,} threads" + ("." if found["faults"] else ": no damage."))
    if found["faults"]:
        raise SwarmError(f"The journal has {len(found['faults']):,} faults.")
