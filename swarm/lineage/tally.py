"""The figures of some steps, in a form that can be added to and subtracted from."""

import heapq
import math
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, Self

import ormsgpack

PEAKS = 3
MAX_PEAKS = 100
BUCKET_RATIO = 1.04  # so a stored latency is off by at most 2%

# Over the view agent_metadata.
SUMS = {
    "calls": "1",
    "ms": "latency_ms",
    "model_calls": "model_calls",
    "tokens_in": "tokens_in",
    "tokens_out": "tokens_out",
    "saturation": "context_saturation",
    "with_context": "(context_saturation IS NOT NULL)::int",
    "cost": "cost",
    "estimates": "cost_is_estimate::int",
    "unpriced_calls": "unpriced_calls",
    "failed_cost": "CASE WHEN outcome <> 'ok' THEN cost END",
    "replayed_cost": "replayed_cost",
    "wasted_ms": "CASE WHEN outcome IN ('error', 'cancelled', 'unfinished') THEN latency_ms END",
    "errors": "(outcome = 'error')::int",
    "rejections": "is_rejection::int",
    "reviews": "(is_rejection OR agent = 'critic')::int",
}


class Peak(NamedTuple):
    value: float
    at: float  # no earlier than the step, and in the same slot
    run_id: str


@dataclass
class Tally:
    sums: dict[str, float] = field(default_factory=lambda: dict.fromkeys(SUMS, 0))
    latencies: Counter[float] = field(default_factory=Counter)
    slowest: list[Peak] = field(default_factory=list)
    fullest: list[Peak] = field(default_factory=list)

    @classmethod
    def of(cls, tallies: Iterable[Tally]) -> Self:
        total = cls()
        for tally in tallies:
            total.add(tally)
        return total

    def add(self, other: Tally) -> None:
        self.sums = {name: value + other.sums[name] for name, value in self.sums.items()}
        self.latencies.update(other.latencies)
        self.slowest += other.slowest
        self.fullest += other.fullest

    def after(self, earlier: Tally, at: float) -> Tally:
        """What these running totals have gained since they were `earlier`, at `at`."""
        return Tally(
            {name: value - earlier.sums[name] for name, value in self.sums.items()},
            self.latencies - earlier.latencies,
            *([peak for peak in peaks if peak.at > at] for peaks in (self.slowest, self.fullest)),
        )

    def pack(self) -> bytes:
        buckets = Counter[float]()
        for ms, count in self.latencies.items():
            buckets[_bucket(ms)] += count
        peaks = [[list(peak) for peak in _unsurpassed(each)] for each in (self.slowest, self.fullest)]
        return ormsgpack.packb([self.sums, list(buckets), list(buckets.values()), *peaks])

    @classmethod
    def unpack(cls, data: bytes) -> Self:
        sums, buckets, counts, slowest, fullest = ormsgpack.unpackb(data)
        latencies = Counter(dict(zip(buckets, counts, strict=True)))
        return cls(sums, latencies, list(map(Peak._make, slowest)), list(map(Peak._make, fullest)))

    def percentiles(self, *shares: float) -> list[float]:
        """Interpolated, as SQL's percentile_cont does."""
        values = sorted(self.latencies)
        counts = list(accumulate(map(self.latencies.__getitem__, values)))

        def at(rank: float) -> float:
            below, above = (values[bisect_right(counts, each)] for each in (math.floor(rank), math.ceil(rank)))
            return min(below + (above - below) * (rank % 1), max(self.slowest).value)

        return [at(share * (counts[-1] - 1)) if values else 0 for share in shares]

    def figures(self) -> dict[str, Any]:
        sums = self.sums

        def mean(name: str, per: str) -> float | None:
            return sums[name] / sums[per] if sums[per] else None

        return {
            **{name: round(sums[name]) for name in ("calls", "model_calls", "tokens_in", "tokens_out")},
            "mean_ms": mean("ms", "calls"),
            **dict(zip(("p50_ms", "p95_ms"), self.percentiles(0.5, 0.95), strict=True)),
            "mean_saturation": mean("saturation", "with_context"),
            "max_saturation": max(self.fullest).value if self.fullest else None,
            "cost": sums["cost"],
            "is_estimate": sums["estimates"] > 0,
            "unpriced_calls": round(sums["unpriced_calls"]),
            "wasted_cost": max(sums["failed_cost"] - sums["replayed_cost"], 0),
            "wasted_ms": sums["wasted_ms"],
            "failure_rate": mean("errors", "calls"),
            "rejection_rate": mean("rejections", "reviews"),
        }


def highest(values: Iterable[float | None], run_ids: Iterable[str], at: float) -> list[Peak]:
    known = (each for each in zip(values, run_ids, strict=True) if each[0] is not None)
    return [Peak(value or 0, at, run_id) for value, run_id in heapq.nlargest(PEAKS, known)]


@lru_cache(maxsize=4096)
def _bucket(ms: float) -> float:
    return BUCKET_RATIO ** round(math.log(ms, BUCKET_RATIO)) if ms > 0 else 0


def _unsurpassed(peaks: list[Peak]) -> list[Peak]:
    """Those that are among the highest of some period that ends now. Their number grows as a logarithm."""
    kept: list[Peak] = []
    top: list[float] = []
    for peak in sorted(peaks, key=lambda peak: (peak.at, peak.value), reverse=True):
        if len(top) < PEAKS or peak.value > top[-1]:
            top = sorted([*top, peak.value], reverse=True)[:PEAKS]
            kept.append(peak)
    if len(kept) > MAX_PEAKS:  # only an agent that gets faster at every step comes to this
        del kept[MAX_PEAKS // 2 : -MAX_PEAKS // 2]
    return kept
