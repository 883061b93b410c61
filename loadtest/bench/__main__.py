"""`make bench`: each part beside its peers, on one database server, one event loop and one GC setting."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import typer

from loadtest import throwaway
from loadtest.bench.chart import as_svg
from loadtest.bench.measuring import Bench
from loadtest.bench.rows import GROWTHS, ROWS, Growth, Row


def main(rounds: int = 3, only: list[str] | None = None, chart: Path | None = None) -> None:
    """Prints two Markdown tables. --only picks the rows whose titles hold a text, and may be repeated."""

    def is_wanted(row: Row | Growth) -> bool:
        return any(text.lower() in row.title.lower() for text in only or [""])

    forking = multiprocessing.get_context("forkserver")
    forking.set_forkserver_preload(["loadtest.bench.measuring"])
    with throwaway.server() as cluster, ProcessPoolExecutor(1, forking, max_tasks_per_child=1) as processes:
        bench = Bench(cluster, processes, rounds)
        _print_header("Work", "Ours", "Best peer", "Its figure", "Lead", "Goal", "Share of the limit")
        for row in filter(is_wanted, ROWS):
            _print_row(*bench.compare(row))
        if chart:
            chart.write_text(as_svg(bench.leads))
        _print_header("Work", "Usual size", "Its seconds", "Its added MB", "Time at 10x", "Added memory at 10x")
        for growth in filter(is_wanted, GROWTHS):
            _print_row(*bench.grow(growth))


def _print_header(*titles: str) -> None:
    print(f"\n| {' | '.join(titles)} |\n{'|---' * len(titles)}|")


def _print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
