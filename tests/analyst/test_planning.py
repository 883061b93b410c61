"""From words to rows in one table, through the real MCP server and with no model."""

from datetime import date

import pytest

from swarm.analyst.language import clauses, periods
from tests.analyst.conftest import Asker


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        (
            "Which three regions grew fastest over the past six months?",
            [["Birch", 100], ["Cedar", 50], ["Elm Park", 25]],
        ),
        ("Bottom 2 territories by growth in the last half year", [["Dogwood", -20], ["Alder", 10]]),
        ("Which territory's bookings fell the most in the last 6 months?", [["Dogwood", -20]]),
        ("Which territory's bookings went down the most in the past six months?", [["Dogwood", -20]]),
        ("Which region had the highest growth rate in the past six months?", [["Birch", 100]]),
        ("How many units were sold today?", [[None]]),
        ("How many units were sold last week?", [[None]]),
        ("How did bookings change in elm park over the last six months?", [[25]]),
        ("Total bookings for Birch in the past 2 months", [[4000]]),
        ("Which two countries bought the most units?", [["New Zealand", 42], ["Côte d'Ivoire", 15]]),
        ("Which country bought the fewest items?", [["Peru", 1]]),
        ("What is the total revenue in orders?", [[133]]),
        ("How many units went to Côte d'Ivoire?", [[15]]),
        ("How many orders came from France?", [[1]]),
        ("How many rows are in the orders table?", [[6]]),
        ("Which country has the most customers?", [["New Zealand", 2]]),
        ("Units by country in 2025, excluding France", [["New Zealand", 40]]),
        ("Total quantity per year", [["2025-01-01", 55], ["2026-01-01", 18]]),
        ("Units sold in April 2025", [[40]]),
        ("Total quantity from April 2025 to now", [[58]]),
        ("Total quantity through April 2025", [[55]]),
        ("Which countries bought more than 20 units?", [["New Zealand", 42]]),
        ("What is the average order quantity in France?", [[15]]),
        ("What is the largest order by quantity?", [["A2", 40]]),
        ("Average unit price", [[2.5]]),
        ("What is the highest unit price?", [[4]]),
    ],
)
def test_questions_that_a_plan_answers(company, question, rows):
    [finding] = Asker(company).solve(question)
    assert [[*row[: -3 if finding.compared else -1], row[-1]] for row in finding.rows] == rows, finding.problem


@pytest.mark.parametrize(
    ("text", "period"),
    [
        ("the past 7 days", "2026-03-08 to 2026-03-15"),
        ("the past 7 days, including today", "2026-03-09 to 2026-03-15"),
        ("the last 2 months excluding the current month", "2026-01-01 to 2026-02-28"),
        ("last quarter", "2025-10-01 to 2025-12-31"),
        ("the second half of 2024", "2024-07-01 to 2024-12-31"),
        ("the last quarter of 2024", "2024-10-01 to 2024-12-31"),
        ("3 May 2024", "2024-05-03 to 2024-05-03"),
        ("Feb 29, 2024", "2024-02-29 to 2024-02-29"),
    ],
)
def test_a_period_comes_to_dates(text, period):
    today = date(2026, 3, 15)
    [phrase], _ = periods.find(text, today)
    assert str(phrase.resolve(periods.Coverage(date(2020, 1, 1), today, is_monthly=False), today)) == period


@pytest.mark.parametrize(
    ("question", "needs"),
    [
        ("Which region grew fastest, and is the market or our own work behind it?", ["data", "research"]),
        ("Name the top region and explain whether the SaaS industry drove it", ["data", "research"]),
        ("Which three markets grew fastest? And by how much?", ["data"]),
        ("Total revenue by market and month", ["data"]),
        ("What do my notes say about competitors?", ["research"]),
        ("Is the database cluster healthy?", ["cluster"]),
        ("When is the eclipse?", [None]),
    ],
)
def test_what_each_part_needs(question, needs):
    assert [clauses.evident_need(part, is_first=not n) for n, part in enumerate(clauses.split(question))] == needs


@pytest.mark.parametrize(
    ("text", "first", "last", "monthly", "earlier", "later"),
    [
        ("past six months", "2024-01-01", "2025-12-01", True, "2025-01-01 to 2025-06-30", "2025-07-01 to 2025-12-31"),
        ("past 3 months", "2024-01-31", "2025-11-30", True, "2025-06-01 to 2025-08-31", "2025-09-01 to 2025-11-30"),
        ("last 30 days", "2024-01-01", "2025-03-10", False, "2025-01-10 to 2025-02-08", "2025-02-09 to 2025-03-10"),
        ("this year", "2024-01-01", "2026-03-10", False, "2025-01-01 to 2025-03-10", "2026-01-01 to 2026-03-10"),
        ("past six months", "2025-07-01", "2025-12-01", True, "2025-07-01 to 2025-07-31", "2025-12-01 to 2025-12-31"),
        (
            "Q1 2024 to Q1 2025",
            "2024-01-01",
            "2025-12-01",
            True,
            "2024-01-01 to 2024-03-31",
            "2025-01-01 to 2025-03-31",
        ),
    ],
)
def test_growth_compares_like_with_like(text, first, last, monthly, earlier, later):
    coverage = periods.Coverage(date.fromisoformat(first), date.fromisoformat(last), monthly)
    pair = periods.to_compare(periods.find(text, date(2026, 3, 15))[0], coverage)
    assert list(map(str, pair)) == [earlier, later]
