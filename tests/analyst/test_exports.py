"""What the export of a help desk, a shop or a CRM holds: several dates, waits, Yes and No, and rows that have ended."""

import pytest

from tests.analyst.conftest import with_table

TICKETS = """\
Ticket ID,Created At,Solved At,Status,Priority,Team,Response Minutes,Score,SLA Breached
1,2026-03-01,2026-04-02,Closed,High,North,30,5,No
2,2026-03-05,2026-03-06,Solved,Low,North,50,4,No
3,2026-03-09,,Open,Low,North,40,,No
4,2026-04-10,2026-04-11,Solved,High,South,100,1,Yes
5,2026-04-12,,Open,Low,South,130,2,Yes
"""
SUBSCRIPTIONS = """\
account_name,seats,discount_pct,mrr,status,start_date,cancelled_date,cancel_reason
Acme,10,0,100,Active,2026-01-05,,
Acme,10,20,200,Active,2026-01-05,,
Bolt,20,,300,Active,2025-02-01,,
Cog,5,10,900,Cancelled,2025-03-01,2026-02-01,Merger
Dyne,5,0,50,Cancelled,2025-04-01,2025-06-01,Price
Eco,5,0,50,Cancelled,2025-04-02,2025-07-01,Price
"""
DEALS = """\
Deal ID,Owner,Stage,Amount,Created Date,Close Date,Lost Reason
D1,Ann,Closed Won,100,2025-11-01,2026-01-10,
D2,Ann,Closed Lost,700,2026-01-02,2026-02-10,Competitor
D3,Ann,Proposal,300,2026-02-03,2026-09-10,
D4,Bob,Closed Won,200,2026-02-04,2026-03-10,
"""
SALES = """\
Order Number,Order Date,Product,Discount Amount,Line Total
1,2025-03-01,Lamp,5,95
1,2025-03-01,Mug,0,10
2,2026-03-02,Mug,9,11
"""
BOOKINGS = """\
booking_id,booking_date,hotel,children,lead_time_days,unit_price,total_amount,status
B1,2026-03-01,Harbour,0,10,50,100,Confirmed
B2,2026-03-01,Harbour,2,50,50,150,Declined
B3,2026-03-02,Summit,0,40,100,200,Confirmed
B4,2026-03-03,Harbour,1,30,70,70,Declined
"""
BILLS = """\
Bill No,Bill Date,Payment Date,Department,Approved By,Bill Rate,Amount,Amount Paid,Status
B1,2026-02-20,2026-03-02,IT,Ann,10,2500,2500,Paid
B2,2026-03-05,2026-04-01,Legal,Ann,30,300,300,Paid
B3,2026-03-06,,Legal,Bob,20,1000,0,Disputed
"""


@pytest.fixture(scope="module")
def payables(company):
    return with_table(company, "vendor_bills", BILLS)


@pytest.fixture(scope="module")
def chain(company):
    return with_table(company, "hotel_bookings", BOOKINGS)


@pytest.fixture(scope="module")
def crm(company):
    return with_table(company, "crm_deals_export", DEALS)


@pytest.fixture(scope="module", params=["sales", "shop_order_lines"])
def till(company, request):
    return with_table(company, request.param, SALES)


@pytest.fixture(scope="module")
def desk(company):
    return with_table(company, "support_tickets", TICKETS)


@pytest.fixture(scope="module")
def billing(company):
    return with_table(company, "subscriptions_export", SUBSCRIPTIONS)


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Tickets per month", [["2026-03-01", 3], ["2026-04-01", 2]]),
        ("How many tickets were opened in March 2026?", [[3]]),
        ("How many tickets were solved in April 2026?", [[2]]),
        ("Which team has the fastest response?", [["North", 40]]),
        ("Which team has the worst response?", [["South", 115]]),
        ("Which team has the best score?", [["North", 4.5]]),
        ("How many tickets have a response over 2 hours?", [[1]]),
        ("How many tickets breached SLA?", [[2]]),
        ("North vs South tickets", [["North", 3], ["South", 2]]),
    ],
)
def test_tickets(desk, question, rows):
    assert desk.rows(question) == rows


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("How many subscriptions have no discount?", [[4]]),
        ("How many subscriptions have a discount?", [[2]]),
        ("How many subscriptions were cancelled in 2026?", [[1]]),
        ("How many started in 2026?", [[2]]),
        ("Average MRR per account for active subscriptions", [[300]]),
        ("MRR per seat for active subscriptions", [[15]]),
        ("Top cancel reasons", [["Price", 2], ["Merger", 1]]),
    ],
)
def test_subscriptions(billing, question, rows):
    assert billing.rows(question) == rows


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Deals by owner", [["Ann", 3], ["Bob", 1]]),
        ("How many closed deals does Ann have?", [[2]]),
        ("Total amount lost to competitor", [[700]]),
        ("How many deals over 250?", [[2]]),
        ("Won vs lost deals by owner", [["Ann", "Closed Lost", 1], ["Ann", "Closed Won", 1], ["Bob", "Closed Won", 1]]),
    ],
)
def test_deals(crm, question, rows):
    assert crm.rows(question) == rows


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("What were sales in 2025?", [[105]]),
        ("Sales by product", [["Lamp", 95], ["Mug", 21]]),
        ("Top product by sales", [["Lamp", 95]]),
        ("Revenue 2025 vs 2026 by product", [["Lamp", 95, 0], ["Mug", 10, 11]]),
        ("How many orders over 100?", [[1]]),
        ("How many orders have no discount?", [[0]]),
    ],
)
def test_sales_are_the_line_total_whatever_the_table_is_called(till, question, rows):
    assert till.rows(question) == rows


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Revenue by hotel", [["Harbour", 320], ["Summit", 200]]),
        ("How many hotels do we have?", [[2]]),
        ("What share of bookings are at Summit?", [[25]]),
        ("How many bookings with children?", [[2]]),
        ("Which hotel has the most declined bookings?", [["Harbour", 2]]),
        ("Lead time by hotel", [["Summit", 40], ["Harbour", 30]]),
    ],
)
def test_a_word_of_the_tables_name_may_be_a_column(chain, question, rows):
    assert chain.rows(question) == rows


@pytest.mark.parametrize(
    ("question", "rows"),
    [
        ("Amount paid in March 2026", [[2500]]),
        ("How many bills were paid in April 2026?", [[1]]),
        ("How many bills in March 2026?", [[2]]),
        ("IT bills by status", [["Paid", 1]]),
        ("How many bills over 2000?", [[1]]),
        ("Which department has the highest rate?", [["Legal", 25]]),
    ],
)
def test_bills(payables, question, rows):
    assert payables.rows(question) == rows


@pytest.mark.parametrize(
    ("asker", "question", "problem"),
    [
        ("desk", "How many tickets were closed in April 2026?", "No column says when a row was closed"),
        ("desk", "How many tickets have a low score?", "finds no answer"),
        ("desk", "How many tickets have a response over 2 days?", "finds no answer"),
        ("chain", "Total unit price by hotel", "finds no answer"),
        ("chain", "Bookings with lead time over 30 days", "finds no answer"),
        ("payables", "Disputed entries by department", "finds no answer"),
        ("payables", "Amount of disputed vs non-disputed bills", "finds no answer"),
        ("crm", "Revenue by owner", "Stage is 'Closed Lost'?"),
        ("crm", "Amount of won deals in 2026", "By which date"),
        ("billing", "What is our MRR?", "status is 'Cancelled'?"),
        ("billing", "Total ARR of active subscriptions", "matches 'ARR'"),
        ("billing", "Total discount by account", "finds no answer"),
    ],
)
def test_what_would_mislead_is_not_answered(request, model, asker, question, problem):
    model.reply = lambda request: "UNANSWERABLE"
    [finding] = request.getfixturevalue(asker).solve(question, model=model)
    assert problem in finding.problem


def test_revenue_may_decline_where_a_status_is_declined(chain):
    [finding] = chain.solve("Which hotel declined the most in revenue from 1 March 2026 to 3 March 2026?")
    assert "growth" in finding.roles and "Declined" not in finding.sql


def test_revenue_says_that_cancelled_orders_are_in_it(shop):
    def says_so(question):
        return any("orders.status is 'cancelled'" in note for note in shop.solve(question)[0].notes)

    assert says_so("Revenue in 2024")
    assert not says_so("Revenue of shipped orders in 2024")
