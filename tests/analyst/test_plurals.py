"""Plurals that are counted or only narrow, in a flat export and in linked tables."""

import pytest

from tests.analyst.conftest import with_table

EXPORT = """\
Order No,Order Date,Customer,Country,Product,Sales Rep,Qty,Net Amount,Status
S1,2025-03-01,Acme,France,Helmet,Ann,2,100,Paid
S1,2025-03-01,Acme,France,Lock,Ann,1,20,Paid
S2,2026-03-02,Acme,France,Lock,Ann,3,60,Paid
S3,2026-03-20,Bolt,Peru,Helmet,Bob,3,150,Paid
S4,2026-04-04,Bolt,Peru,Lock,Bob,25,500,Cancelled
S5,2026-04-05,Cog,France,Lock,Bob,1,20,Open
S6,2026-04-06,Cog,France,Lock,Bob,2,40,Open
S7,2026-05-07,Bolt,Peru,Helmet,Bob,4,200,Open
"""


@pytest.fixture(scope="module")
def export(company):
    return with_table(company, "export_2026", EXPORT)


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Total net amount of paid orders", [[330]]),
        ("Revenue across all orders", [[1090]]),
        ("Top 2 customers by net amount of paid orders", [["Acme", 180], ["Bolt", 150]]),
        ("Revenue by country, excluding cancelled orders", [["Peru", 350], ["France", 240]]),
        ("Revenue by country, not counting cancelled orders", [["Peru", 350], ["France", 240]]),
        ("Revenue by country without cancelled orders", [["Peru", 350], ["France", 240]]),
        ("For open orders, what is the revenue by country?", [["Peru", 200], ["France", 60]]),
        ("Revenue by product from customers in France", [["Lock", 140], ["Helmet", 100]]),
        ("Revenue by country for orders placed in 2026", [["Peru", 850], ["France", 120]]),
        ("Revenue by country for orders with helmets", [["Peru", 350], ["France", 120]]),
        ("Revenue from customers who bought helmets", [[1030]]),
        ("Customers with revenue over 160 from paid orders", [["Acme", 180]]),
        ("Average order value for paid orders", [[110]]),
        ("Average revenue per customer for paid orders", [[165]]),
        ("Which customer has the most open orders?", [["Cog", 2]]),
        ("Which sales rep has the fewest open orders?", [["Ann", 0]]),
        ("Customers with more than 1 paid orders", [["Acme", 2]]),
        ("Orders by country", [["France", 4], ["Peru", 3]]),
        ("Revenue and orders by country", [["Peru", 850, 3], ["France", 240, 4]]),
        ("How many helmets did Bob sell?", [[7]]),
        ("Which customers have open orders?", [["Bolt"], ["Cog"]]),
        ("Which sales reps have no open orders?", [["Ann"]]),
        ("Which customers placed no orders in 2025?", [["Bolt"], ["Cog"]]),
        ("Which customers have paid orders but no open orders?", [["Acme"]]),
        ("Customers without paid orders in 2025", [["Bolt"], ["Cog"]]),
        ("What is the latest paid order?", [["S3", "2026-03-20"]]),
        ("List the net amount of open orders", [["S7", 200], ["S6", 40], ["S5", 20]]),
        ("Show the customer and net amount of cancelled orders", [["Bolt", "S4", 500]]),
    ],
)
def test_in_a_flat_export(export, question, rows):
    assert export.rows(question) == rows


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Which country has the most active customers?", [["France", 2]]),
        ("Which country has the most cancelled orders?", [["EIRE", 1]]),
        ("Orders by status", [["shipped", 3], ["cancelled", 1]]),
        ("How many scones did we sell?", [[15]]),
        ("Revenue by category without cancelled orders", [["Tea", 70], ["Cake", 20]]),
    ],
)
def test_in_linked_tables(shop, question, rows):
    assert shop.rows(question) == rows


def test_a_ranking_from_the_bottom_says_who_is_not_in_it(export):
    [finding] = export.solve("Which customer had the fewest orders in March 2026?")
    assert any("not in the ranking" in note for note in finding.notes)


@pytest.mark.parametrize(
    "question", ["Which customer has the most non-cancelled orders?", "Revenue by country where orders are paid"]
)
def test_no_plan_splits_by_a_plural_or_ranks_by_another_figure(export, model, question):
    model.reply = lambda request: "UNANSWERABLE"
    [finding] = export.solve(question, model=model)
    assert "finds no answer" in finding.problem
