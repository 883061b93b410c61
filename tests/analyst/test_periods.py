"""Questions that name several periods, or set one against the whole."""

from datetime import date

import pytest

from swarm.analyst.language import periods
from tests.analyst.conftest import Asker

TWO_FIGURES = "What is the average unit price and total quantity for each item in April and May 2026?"


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("January, February and March 2026", ["January 2026", "February 2026", "March 2026"]),
        ("March vs February 2026", ["March 2026", "February 2026"]),
        ("December or January 2026", ["December 2025", "January 2026"]),
        ("from September to March 2026", ["September 2025", "March 2026"]),
        ("between July and January 2026", ["July 2025", "January 2026"]),
        ("Q3 to Q1 2026", ["2025-07-01 to 2025-09-30", "2026-01-01 to 2026-03-31"]),
        ("compare March to February 2026", ["March 2026", "February 2026"]),
        ("the difference between March and February 2026", ["March 2026", "February 2026"]),
        ("March 1 to March 15, 2026", ["2026-03-01", "2026-03-15"]),
        ("Q1 and Q2 2026", ["2026-01-01 to 2026-03-31", "2026-04-01 to 2026-06-30"]),
        ("1-15 March 2026", ["2026-03-01 to 2026-03-15"]),
        ("March 2nd - 9th, 2026", ["2026-03-02 to 2026-03-09"]),
        ("February 30 and March 2, 2026", ["2026-03-02"]),
    ],
)
def test_one_year_serves_a_list(text, names):
    assert [phrase.fixed.name for phrase in periods.find(text, date(2030, 1, 1))[0]] == names


@pytest.mark.parametrize(
    ("text", "starts"),
    [
        ("FY2026", ["2025-04-01"]),
        ("FY 2025-26", ["2025-04-01"]),
        ("fiscal year 2025/2026", ["2025-04-01"]),
        ("Q2 FY2025-2026", ["2025-07-01"]),
        ("FY2024-FY2026", ["2023-04-01", "2025-04-01"]),
        ("FY 2024-2026", []),
    ],
)
def test_a_fiscal_year_is_named_for_its_last_year_or_for_both(text, starts):
    found = periods.spans(text, periods.Calendar(date(2030, 1, 1), fiscal_start=4))
    assert [str(phrase.fixed.start) for _, _, phrase in found] == starts


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Total quantity in April and May 2026", [[15, 3]]),
        ("Total quantity in April and May 2026 combined", [[18]]),
        ("Total quantity in April or May 2026", [[18]]),
        ("Total quantity by month in April and May 2026", [["2026-04-01", 15], ["2026-05-01", 3]]),
        ("Total quantity excluding April and May 2026", [[55]]),
        ("Total quantity not in April or May 2026", [[55]]),
        ("Total quantity in April and May 2026, excluding Peru", [[17]]),
        ("Total quantity excluding France and Pad", [[41]]),
        ("Total quantity not including France and Pad", [[41]]),
        ("Total quantity without France and Pad", [[41]]),
        ("Total quantity besides France and Pad", [[41]]),
        ("Total quantity excluding 2025 and Peru", [[17]]),
        ("Total quantity outside 2025 and Peru", [[17]]),
        ("Total quantity from September to May 2026", [[18]]),
        ("Total quantity in Mar-May 2026", [[18]]),
        ("Total quantity for Sep \N{EN DASH} Apr 2026", [[15]]),
        ("Total quantity in April 2025 - April 2026", [[55]]),
        ("Total quantity in 2024-2026", [[73]]),
        ("Total quantity by month, Q1-Q2 2026", [["2026-04-01", 15], ["2026-05-01", 3]]),
        ("How many units in total in April vs May 2026?", [[15, 3]]),
        ("Total quantity for Peru and France combined in 2025 and 2026", [[15, 1]]),
        ("Which country bought the most units in March and April 2025 combined?", [["New Zealand", 40]]),
        ("What share of quantity came from France in March and April 2025?", [[27.272727]]),
        ("What share of orders from New Zealand were in 2026?", [[50]]),
        ("What share of orders in 2026 were from New Zealand?", [[33.333333]]),
    ],
)
def test_periods_apart_and_together(company, question, rows):
    assert Asker(company).rows(question) == rows


@pytest.mark.parametrize(
    "question",
    [
        "Which country bought the most units in 2025 and 2026?",
        "Countries with total quantity above 20 in 2025 and 2026",
    ],
)
def test_a_choice_among_rows_asks_whether_the_periods_count_together(company, question):
    [finding] = Asker(company).solve(question)
    assert "together, or each by itself" in finding.problem


@pytest.mark.parametrize("name", ["FY 2025-2026", "FY2025/26", "fiscal year 2025-26"])
def test_a_fiscal_year_across_two_needs_its_first_month(company, model, name):
    [finding] = Asker(company).solve(f"Total quantity in {name}", model=model)
    assert "fiscal-year-start" in finding.problem


def test_each_figure_gets_a_column_for_each_period_and_the_summary_names_its_own(company, model):
    answer, _ = Asker(company).ask(TWO_FIGURES)
    assert answer["verified"] and model.requests == []
    assert answer["queries"][0]["rows"][:2] == [["Pad", 2, 2, 15, 2], ["Ink", None, 4, 0, 1]]
    assert answer["queries"][0]["columns"][-1] == "total quantity (May 2026)"
    assert "Average unit price (April 2026): Pad with 2.00. The table has the rest." in answer["report"]


@pytest.mark.parametrize(
    "question",
    [
        "Average unit price in 2025 and total quantity in 2026",
        "Total quantity for Pen in France or Pad in Peru",
        "Total quantity in 2025 vs 2026 excluding Peru",
        "Compare total quantity in 2025 and 2026, excluding Peru",
        "Total quantity in 2025 and 2026 respectively, excluding Peru",
        "What share of quantity came from France in 2025 vs 2026?",
        "Total quantity excluding France, Pad",
        "Total quantity in 2026 - 2025",
        "How many orders excluding France and quantity above 5",
    ],
)
def test_no_plan_crosses_pairs_pools_what_is_compared_or_guesses_what_is_left_out(company, model, question):
    model.reply = lambda request: "UNANSWERABLE"
    [finding] = Asker(company).solve(question, model=model)
    assert "finds no answer" in finding.problem
