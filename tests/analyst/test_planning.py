"""From words to rows, through the real MCP server and with no model."""

from datetime import date

import pytest

from swarm.analyst import planning
from swarm.analyst.grounding import ground
from swarm.analyst.language import clauses, periods
from tests.mcp.test_server import over_http


async def solve(company, question):
    async with over_http(company) as tools:
        options = await planning.options_among(tools, await ground(tools, question, date.today()), date.today())
        [plan] = options.plans
        rows = (await tools.call("run_query", sql=plan.sql()))["rows"]
    return [[*row[: len(plan.groups)], row[-1]] for row in rows], options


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
        ("Which two countries bought the most units?", [["New Zealand", 42], ["Côte d'Ivoire", 15], ["France", 15]]),
        ("Which country bought the fewest items?", [["Peru", 1]]),
        ("What is the total revenue in orders?", [[133]]),
        ("How many units went to Côte d'Ivoire?", [[15]]),
        ("How many orders came from France?", [[1]]),
        ("How many rows are in the orders table?", [[6]]),
        ("Which country has the most customers?", [["New Zealand", 2]]),
        ("Units by country in 2025, excluding France", [["New Zealand", 40]]),
        ("Total quantity per year", [["2025-01-01", 55], ["2026-01-01", 18]]),
        ("Units sold in April 2025", [[40]]),
        ("Average unit price", [[2.5]]),
        ("What is the highest unit price?", [[4]]),
    ],
)
async def test_questions_that_a_plan_answers(company, question, rows):
    found, options = await solve(company, question)
    assert (found, options.doubts) == (rows, [])


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("How many units went to Narnia?", "has the value 'Narnia'"),
        ("What is the profit by territory?", "no column for profit"),
        ("How many unicorns are there?", "anything on unicorns"),
        ("Which territory grew fastest in 1999?", "too little data"),
    ],
)
async def test_what_the_data_lacks_is_declined(company, question, reason):
    with pytest.raises(planning.Unanswerable, match=reason):
        await solve(company, question)


@pytest.mark.parametrize(
    "question",
    [
        "Which countries bought more than 20 units?",
        "What is the median quantity?",
        "What share of units went to France?",
        "Top 2 items by quantity for each country",
        "Which countries did not buy the most units?",
        "The top and bottom country by units",
        "List the countries",
        "Total quantity from April 2025 to now",
        "Total quantity through April 2025",
        "What is the average order quantity in France?",
        "How many territories grew over the past six months?",
    ],
)
async def test_a_plan_never_drops_part_of_a_question(company, question):
    with pytest.raises(planning.Inexpressible):
        await solve(company, question)


async def test_a_word_that_matches_nothing_is_a_doubt(company):
    for word in ("refurbished", "recent"):
        _, options = await solve(company, f"Which country bought the most {word} units?")
        assert f"'{word}'" in options.doubts[0]


def test_a_part_that_leans_on_the_first_is_noticed():
    first, today = "Which regions grew fastest in the past six months?", date.today()
    assert clauses.leans_on(first, "which grew slowest?", today)
    assert clauses.leans_on(first, "what was total revenue?", today)
    assert not clauses.leans_on(first, "what was total revenue in 2025?", today)
    assert clauses.split("What was revenue in 2025, and did it grow?") == ["What was revenue in 2025", "did it grow?"]
    assert clauses.causes("does our new pricing explain it?", today) > clauses.causes("is it our own work?", today)


@pytest.mark.parametrize(
    ("question", "needs"),
    [
        ("Which region grew fastest, and is the market or our own work behind it?", ["data", "research"]),
        ("Name the top region and explain whether the SaaS industry drove it", ["data", "research"]),
        ("Which three markets grew fastest? And by how much?", ["data"]),
        ("Total revenue by market and month", ["data"]),
        ("What do my notes say about competitors?", ["research"]),
        ("Is the database cluster healthy?", ["cluster"]),
        ("When did Sam join?", [None]),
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
