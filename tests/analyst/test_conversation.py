"""Questions in several parts, follow-ups, and what a user teaches."""

import json
from datetime import date

import pytest

from swarm.analyst.glossary import Lesson

FIRST = "What were the top 2 countries by revenue in 2024?"


@pytest.mark.parametrize(
    ("follow_up", "rows"),
    [
        ("And in 2025?", [["Peru", 30]]),
        ("What about by quantity?", [["France", 17], ["EIRE", 5]]),
        ("What about categories?", [["Tea", 40], ["Cake", 30]]),
        ("Only the top 1", [["France", 60]]),
        ("Excluding France", [["EIRE", 10]]),
        ("And for Cake?", [["France", 20], ["EIRE", 10]]),
        ("How many orders did they place?", [["France", 2], ["EIRE", 1]]),
        ("How many customers are there?", [[4]]),
    ],
)
def test_a_follow_up_builds_on_the_last_question(shop, follow_up, rows):
    [earlier] = shop.solve(FIRST)
    assert shop.rows(follow_up, earlier=earlier) == rows


def test_a_thread_keeps_its_context_and_says_how_it_read_it(shop, model):
    shop.ask("What was the revenue in France in 2024?", thread="talk")
    assert shop.ask("What about Ireland?", thread="talk")[0]["queries"][0]["rows"] == [[10]]
    done = shop.swarm("ask", "And by category?", "--thread", "talk", "--json")
    answer = json.loads(done.stdout)
    assert answer["queries"][0]["rows"] == [["Cake", 10]]
    assert "taken to mean: What was the revenue in Ireland in 2024 by category?" in answer["report"]
    assert done.stderr.count("planner") == 1


@pytest.mark.parametrize(
    ("question", "results"),
    [
        ("How many customers are there, and what is the total freight?", [[[4]], [[36]]]),
        ("Which category had the highest revenue in 2024, and which had the lowest?", [[["Tea", 40]], [["Cake", 30]]]),
        ("Which country had the most orders, and what was its revenue?", [[["France", 2, 60]]]),
        ("List the categories. Sort them by name in descending order.", [[["Tea"], ["Cake"]]]),
    ],
)
def test_each_part_gets_its_query(shop, question, results):
    assert [finding.rows for finding in shop.solve(question)] == results


def test_a_part_that_is_not_answered_spoils_the_verdict(shop, model):
    answer, progress = shop.ask("How many customers are there, and what is the profit?")
    assert (answer["verified"], answer["verdict"]["unanswered"]) == (False, ["what is the profit?"])
    assert "critic: not answered: what is the profit?" in progress


@pytest.mark.parametrize(
    ("term", "meaning", "question", "rows"),
    [
        ("tonnage", "quantity times weight", "Total tonnage by category", [["Cake", 4.5], ["Tea", 1.4]]),
        ("revenue", "quantity times unit price times 2", "What is the revenue in Peru?", [[60]]),
        ("lost order", "cancelled order", "How many lost orders are there?", [[1]]),
        ("AOV", "total revenue / number of orders", "What is the AOV in France?", [[30]]),
    ],
)
def test_a_definition_is_used_whether_saved_or_typed_with_the_question(shop, term, meaning, question, rows):
    [finding] = shop.solve(question, lessons=[Lesson("definition", term, meaning)])
    assert finding.rows == rows and f"By your definition, {term} means {meaning}." in finding.notes
    assert shop.rows(f"{question.rstrip('?')}? {term} means {meaning}.") == rows


def test_the_fiscal_year_resolves_to_stated_dates(shop):
    april = [Lesson("preference", "fiscal-year-start", "April")]
    for question in ("Revenue in fiscal year 2025", "Revenue last fiscal year"):
        [finding] = shop.solve(question, lessons=april, today=date(2025, 6, 1))
        assert finding.rows == [[40]] and "2024-04-01 to 2025-03-31" in finding.reading
    assert shop.rows("Revenue in FY2025") == [[30]]


@pytest.mark.slow
def test_lessons_are_saved_used_listed_and_removed(company, shop, model):
    shop.swarm("teach", "prefer", "currency", "eur")
    shop.swarm("teach", "example", "What is the typical freight?", "SELECT avg(freight) AS typical FROM shop.orders;")
    shop.swarm("teach", "define", "takings", "freight")
    answer, _ = shop.ask("Takings by country")
    assert answer["tables"][0]["columns"] == ["country", "total freight"] and answer["queries"][0]["rows"][0][1] == 30
    assert shop.ask("Total revenue")[0]["tables"][0]["columns"] == ["total revenue (EUR)"]
    approved, _ = shop.ask("what is the typical freight")
    assert (approved["queries"][0]["origin"], approved["verified"]) == ("example", True)

    model.reply = lambda request: "SELECT avg(freight) AS typical FROM shop.orders WHERE status = 'shipped'"
    model.requests.clear()
    written, _ = shop.ask("What is the typical freight with status shipped?")
    assert "SELECT avg(freight) AS typical FROM shop.orders;" in model.requests[0]["messages"][1]["content"]
    shop.swarm("teach", "approve", written["run_id"])

    lessons = shop.json("teach", "list")
    assert [each["kind"] for each in lessons] == ["definition", "example", "example", "preference"]
    assert company.json("teach", "list") == []
    for each in lessons:
        shop.swarm("teach", "forget", each["term"].upper())
    assert "nothing called" in shop.swarm("teach", "forget", "takings", check=False).stderr
    assert "such as April" in shop.swarm("teach", "prefer", "fiscal-year-start", "13", check=False).stderr
    assert "not saved" in shop.swarm("teach", "example", "Wipe?", "DELETE FROM shop.orders", check=False).stderr
