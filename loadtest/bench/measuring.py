"""Each measurement is a process of its own on a fresh database. Rounds alternate between the contenders."""

import contextlib
import resource
import statistics
import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import NamedTuple
from urllib.parse import urlsplit

import uvloop

from loadtest import throwaway
from loadtest.bench.chart import Lead
from loadtest.bench.rows import Growth, Opener, Row, Work
from loadtest.proof.proxy import Proxy, at_ports
from swarm.runtime.worker import tune_gc


class Sample(NamedTuple):
    value: float
    added_megabytes: float  # by which the work raised the process's peak memory


def measure(work: Work, opener: Opener, url: str, tuned_gc: bool) -> Sample:
    async def main() -> Sample:
        async with opener(url) as contender:
            if tuned_gc:
                tune_gc()
            before = _peak_megabytes()
            value = await work(contender, url)
            return Sample(value, _peak_megabytes() - before)

    return uvloop.run(main())


class Bench:
    def __init__(self, cluster: str, processes: ProcessPoolExecutor, rounds: int) -> None:
        self.leads: list[Lead] = []
        self._cluster = cluster
        self._processes = processes
        self._rounds = rounds

    def compare(self, row: Row) -> list[str]:
        openers = {"ours": row.ours, **row.peers} | ({"limit": row.limit} if row.limit else {})
        values: dict[str, list[float]] = {name: [] for name in openers}
        for name in [*openers] * self._rounds:
            values[name].append(self._sample(row, openers[name]).value)
        power = 1 if row.title.endswith("/s") else -1
        merit = {name: statistics.median(each) ** power for name, each in values.items()}
        cells = [row.title, _spread(values["ours"])]
        if not (best := max(row.peers, key=merit.__getitem__, default=None)):
            return cells
        lead = merit["ours"] / merit[best]
        self.leads += [Lead(row.title, lead, row.goal)] if row.goal else []
        share = f"{merit['ours'] / merit['limit']:.0%}" if row.limit else ""
        return [*cells, best, _spread(values[best]), f"{lead:.2f}", f"{row.goal:.2g}" if row.goal else "", share]

    def grow(self, growth: Growth) -> list[str]:
        samples: dict[int, list[Sample]] = {growth.usual: [], 10 * growth.usual: []}
        for size in [*samples] * self._rounds:
            samples[size].append(self._sample(Row("", partial(growth.work, size), growth.ours, {}), growth.ours))
        usual, tenfold = (Sample._make(map(statistics.median, zip(*each, strict=True))) for each in samples.values())
        ratios = [f"{large / small:.1f}" if small else "" for small, large in zip(usual, tenfold, strict=True)]
        return [growth.title, f"{growth.usual:,}", f"{usual.value:.2f}", f"{usual.added_megabytes:.0f}", *ratios]

    def _sample(self, row: Row, opener: Opener) -> Sample:
        with throwaway.database(self._cluster) as url, contextlib.ExitStack() as stack:
            if row.prepare:
                self._processes.submit(measure, row.prepare, opener, url, True).result()
            if row.round_trip_seconds:
                address = urlsplit(url)
                proxy = stack.enter_context(Proxy(address.port or 5432, address.hostname or "127.0.0.1"))
                proxy.delay, url = row.round_trip_seconds, at_ports(url, proxy.port)
            return self._processes.submit(measure, row.work, opener, url, row.tuned_gc).result()


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10))


def _spread(samples: list[float]) -> str:
    digits = 0 if min(samples) > 100 else 1 if min(samples) > 5 else 2
    low, middle, high = (f"{pick(samples):,.{digits}f}" for pick in (min, statistics.median, max))
    return f"{middle} ({low} to {high})"
