"""`swarm doctor`."""

from typing import TYPE_CHECKING

import typer

from swarm.cli.output import JsonFlag, print_json, printable
from swarm.errors import SwarmError

if TYPE_CHECKING:
    from swarm.doctor.findings import Finding

commands = typer.Typer()

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red", "skipped": None}


@commands.command()
def doctor(as_json: JsonFlag = False) -> None:
    """Try each thing that we rely on against your cluster, and name the remedy for what fails."""
    import asyncio

    from swarm.doctor.examination import examine
    from swarm.settings import Settings

    findings: list[Finding] = []

    async def work() -> None:
        async for finding in examine(Settings.load()):
            findings.append(finding)
            if not as_json:
                _show(finding)

    asyncio.run(work())
    if as_json:
        print_json([finding._asdict() for finding in findings])
    if failed := [finding.check for finding in findings if finding.status == "failed"]:
        raise SwarmError(f"These checks failed: {', '.join(failed)}.")


def _show(finding: Finding) -> None:
    status = typer.style(f"{finding.status:<8}", fg=_COLOURS[finding.status])
    typer.echo(f"{status} {finding.check:<23} {printable(finding.detail)}".rstrip())
    if finding.remedy:
        typer.echo(f"{'':<32} {finding.remedy}")
