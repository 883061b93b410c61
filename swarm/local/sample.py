"""The made-up company that `swarm demo` asks about."""

import random
from datetime import date
from typing import NamedTuple

from dateutil.relativedelta import relativedelta

TABLE = "revenue"
LABEL = "Made-up sample data, loaded by the demo."
NOTES_SOURCE = "made-up-market-notes.md"
QUESTION = (
    "Which three regions grew fastest in revenue over the past six months, "
    "and does this year's SaaS market or our own work explain it?"
)
_REGIONS = ["Andes", "Baltics", "Benelux", "Gulf", "Iberia", "Nordics", "Oceania", "Prairies"]


class Row(NamedTuple):
    month: date
    region: str
    revenue: int


def rows(today: date) -> list[Row]:
    """The last 24 whole months."""
    chance = random.Random(5)
    made = []
    for region in _REGIONS:
        size, monthly_growth = chance.uniform(40_000, 300_000), chance.uniform(-0.01, 0.05)
        for age in range(24, 0, -1):
            size *= 1 + monthly_growth
            month = today.replace(day=1) - relativedelta(months=age)
            made.append(Row(month, region, round(size * chance.uniform(0.98, 1.02))))
    return made


def notes(today: date) -> str:
    return f"""# Made-up market notes

These notes are made up for the demo. They describe no real market.

## SaaS market

The SaaS market is growing 11% a year in {today.year}. Buyers are consolidating their vendors.

## Hardware market

The server hardware market is shrinking 3% a year in {today.year}.
"""


def fastest_growing(sample: list[Row]) -> list[str]:
    """The right answer, worked out apart from the analyst, for the demo to check the report against."""

    def growth(region: str) -> float:
        revenue = [row.revenue for row in sample if row.region == region]
        return sum(revenue[-6:]) / sum(revenue[-12:-6])

    return sorted(_REGIONS, key=growth, reverse=True)[:3]
