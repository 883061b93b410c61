"""`python -m loadtest.bench.loading_workloads FILE.csv`: the whole `swarm load` command beside `psql \\copy`.

psql is given a table of the types that `swarm load` chose. Rounds alternate, on an embedded database.
"""

import asyncio
import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import psycopg
import typer
from psycopg.conninfo import conninfo_to_dict

from loadtest import throwaway

_LIBPQ_VARIABLES = {
    "host": "PGHOST",
    "port": "PGPORT",
    "user": "PGUSER",
    "password": "PGPASSWORD",
    "dbname": "PGDATABASE",
}


class Cost(NamedTuple):
    seconds: float
    peak_megabytes: float


def cost_of(command: list[str], env: dict[str, str], stdin: Path) -> Cost:
    started = time.perf_counter()
    with stdin.open("rb") as file:
        process = subprocess.Popen(command, env=os.environ | env, stdin=file, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return Cost(time.perf_counter() - started, peak_bytes / 1e6)


async def environment(url: str) -> dict[str, str]:
    login = {_LIBPQ_VARIABLES[name]: str(value) for name, value in conninfo_to_dict(url).items()}
    # An installed package has its bytecode, so the checkout may keep its own too.
    return await throwaway.with_a_user(url) | {"PYTHONDONTWRITEBYTECODE": "", **login}


def main(file: Path, rounds: int = 7, as_csv: Path | None = None) -> None:
    """--as-csv has the same rows for psql, where the file is a workbook or Parquet."""
    load = [sys.executable, "-m", "swarm", "load", str(file), "--table", "ours"]
    copy = ["psql", "--no-psqlrc", "--command", r"\copy peer FROM pstdin CSV HEADER"]
    ours, peer = [], []
    with throwaway.server() as server, throwaway.database(server) as url, psycopg.connect(url, autocommit=True) as db:
        env = asyncio.run(environment(url))
        for _ in range(rounds):
            ours.append(cost_of(load, env, file))
            db.execute("CREATE TABLE peer (LIKE ours); DROP TABLE ours")
            peer.append(cost_of(copy, env, as_csv or file))
            db.execute("DROP TABLE peer")
    for name, costs in [("swarm load", ours), (r"psql \copy", peer)]:
        low, middle, high = (pick(cost.seconds for cost in costs) for pick in (min, statistics.median, max))
        print(f"{name}: {middle:.2f} s ({low:.2f} to {high:.2f})")
    print(f"swarm load's peak memory: {max(cost.peak_megabytes for cost in ours):.0f} MB")


if __name__ == "__main__":
    typer.run(main)
