"""Each page of the dashboard with a thousand journal records and with a million.

Two local stacks run side by side. Each answers one real question, whose run is then copied over the past week with
varied users, latencies and costs. Requests alternate between the stacks.
"""

import contextlib
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

import httpx
import psycopg
import typer
from dotenv import dotenv_values

from swarm.local import sample

CONFIG = Path(__file__).parents[2] / "examples" / "langgraph.json"
QUESTION = "What is the total revenue by month?"  # it needs no model
RUNS_PER_STATEMENT = 2000

_COPIES = """
CREATE TEMPORARY TABLE copies ON COMMIT DROP AS
SELECT gen_random_uuid() AS id, now() - INTERVAL '7 days' * (1 - n::float8 / %(runs)s) - INTERVAL '1 minute' AS at,
       'user' || n %% 5 AS name, (n %% 8)::int4 AS shard
FROM generate_series(%(first)s::int4, %(last)s::int4) AS n
"""
_COPY = [
    """
    INSERT INTO swarm_runs (run_id, tenant, user_id, graph, thread_id, shard, status, attempt, created_at, finished_at)
    SELECT id, tenant, user_id, graph, id::text, copies.shard, status, attempt, at, at + INTERVAL '3 seconds'
    FROM copies, swarm_runs WHERE run_id = %(run)s::uuid
    """,
    """
    INSERT INTO swarm_run_requests (run_id, tenant, body)
    SELECT id, tenant, body FROM copies, swarm_run_requests WHERE run_id = %(run)s::uuid
    """,
    """
    INSERT INTO swarm_threads (tenant, thread_id, user_id, is_listed, metadata, created_at)
    SELECT tenant, id::text, user_id, is_listed, metadata, at FROM copies, swarm_threads WHERE thread_id = %(run)s
    """,
    """
    INSERT INTO swarm_journal (tenant, thread_id, seq, writer, kind, ns, ref, run_id, attempt, body, facts, created_at)
    SELECT tenant, id::text, seq, writer, kind, ns, replace(ref, %(run)s, id::text), id::text, attempt, body,
        facts || jsonb_build_object('user', name) || CASE
            WHEN facts->>'agent' IN ('analyst', 'sql_specialist') AND facts ? 'outcome' THEN jsonb_build_object(
                'ms', 2000 * exp(random_normal() / 2), 'model_calls', 1, 'tokens_in', (3000 * random())::int,
                'tokens_out', 80, 'saturation', random() * random(), 'cost', random() / 100
            )
            ELSE jsonb_build_object('ms', 20 * exp(random_normal()))
        END, at
    FROM copies, swarm_journal WHERE tenant = 'default' AND thread_id = %(run)s ORDER BY at, seq
    """,
]
_IS_TOTALLED = """
SELECT NOT EXISTS (
    SELECT 1 FROM swarm_journal WHERE tenant = 'default' AND facts IS NOT NULL AND created_at < now() - INTERVAL '2 min'
    AND created_at > coalesce((SELECT up_to FROM swarm_totalled), '-infinity')
)
"""


def swarm(home: Path, *arguments: object) -> str:
    env = {name: value for name, value in os.environ.items() if not name.startswith("SWARM_")}
    command = [sys.executable, "-m", "swarm", *map(str, arguments)]
    return subprocess.check_output(command, env=env | {"SWARM_HOME": str(home)}, text=True)


def prepare(home: Path, records: int) -> None:
    swarm(home, "up", "--no-model", "--workers", 1, "--config", CONFIG)
    rows = [sample.Row._fields, *sample.rows(date.today())]
    (home / "revenue.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    swarm(home, "load", home / "revenue.csv")
    swarm(home, "run", "claims", "--input", '{"cents": 500}')
    run_id = json.loads(swarm(home, "ask", QUESTION, "--json"))["run_id"]
    (home / "run_id").write_text(run_id)

    url = dotenv_values(home / "settings.env")["SWARM_DATABASE_URL"] or ""
    with psycopg.connect(url, autocommit=True) as connection:
        [(each,)] = connection.execute("SELECT count(*) FROM swarm_journal WHERE thread_id = %s", [run_id])
        runs = records // each
        # The server would total the copies while they are incomplete, so it is told that it has reached the future.
        connection.execute(
            "INSERT INTO swarm_totalled VALUES ('default', '3000-01-01') ON CONFLICT (tenant)"
            " DO UPDATE SET up_to = excluded.up_to"
        )
        for first in range(1, runs + 1, RUNS_PER_STATEMENT):
            with connection.transaction():
                connection.execute("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
                bounds = {"runs": runs, "first": first, "last": min(first + RUNS_PER_STATEMENT - 1, runs)}
                psycopg.ClientCursor(connection).execute(_COPIES, bounds)
                for statement in _COPY:
                    connection.execute(statement, {"run": run_id})
        connection.execute("DELETE FROM swarm_totals")
        connection.execute("DELETE FROM swarm_totalled")
        started = time.monotonic()
        while connection.execute(_IS_TOTALLED).fetchone() != (True,):
            time.sleep(1)
        [(count,)] = connection.execute("SELECT count(*) FROM swarm_journal")
    print(f"{count:,} records in {runs:,} runs; the server totalled them in {time.monotonic() - started:.0f} s.")


def pages(client: httpx.Client, run_id: str) -> dict[str, str]:
    step = re.findall(r'href="([^"]+/steps/\w+)"', client.get(f"/ui/runs/{run_id}").text)[4]
    return {
        "Ask": "/ui/ask",
        "A report": f"/ui/ask?thread={run_id}",
        "History": "/ui/history",
        "Runs": "/ui/runs",
        "Runs: failed (none)": "/ui/runs?status=failed",
        "Runs: waiting": "/ui/runs?status=waiting",
        "Runs: by id": f"/ui/runs?q={run_id[:8]}",
        "Runs: by a word": "/ui/runs?q=revenue",
        "Runs: by an absent word": "/ui/runs?q=zebra",
        "A run": f"/ui/runs/{run_id}",
        "A step": step,
        "Why": f"/ui/runs/{run_id}/why?subject=answer",
        **{f"Performance: {period}": f"/ui/performance?period={period}" for period in ("24h", "7d", "30d")},
        "Inbox": "/ui/inbox",
        "Fleet": "/ui/fleet",
    }


def measure(homes: list[Path], rounds: int) -> None:
    with contextlib.ExitStack() as clients:
        sides = []
        for home in homes:
            link = httpx.URL(swarm(home, "open", "--no-browser").strip())
            client = clients.enter_context(httpx.Client(base_url=link.join("/"), timeout=60))
            client.get(link)
            sides.append((client, pages(client, (home / "run_id").read_text())))
        print("| Page, median ms | Small | Large | Ratio |\n|---|---|---|---|")
        for name in sides[0][1]:
            times = [
                [client.get(paths[name]).raise_for_status().elapsed.total_seconds() for client, paths in sides]
                for _ in range(rounds)
            ]
            small, large = (1000 * statistics.median(each) for each in zip(*times, strict=True))
            print(f"| {name} | {small:.1f} | {large:.1f} | {large / small:.1f} |", flush=True)


def main(small: int = 1000, large: int = 1_000_000, rounds: int = 21) -> None:
    with contextlib.ExitStack() as stack:
        homes = [Path(stack.enter_context(tempfile.TemporaryDirectory())) for _ in range(2)]
        for home, records in zip(homes, (small, large), strict=True):
            stack.callback(swarm, home, "down", "--delete-data")
            prepare(home, records)
        measure(homes, rounds)


if __name__ == "__main__":
    typer.run(main)
