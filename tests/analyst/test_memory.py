"""Remembered reports, with the real embedding model."""

import os
import pty
import subprocess
from datetime import date

import pytest

from swarm.analyst.language import wording
from swarm.db import admin
from tests.analyst.conftest import FASTEST, WITH_MARKET, Asker, deals, load, with_schema
from tests.support.fleet import SWARM


def with_deals(company, name):
    user = Asker(company, *company.add_user(name))
    load(company, f"{name}_deals", deals(), user.runs)
    return user


def offered(user, question):
    return (user.ask(question, "reuse")[0]["offer"] or {}).get("question")


def test_memory_offers_what_means_the_same_and_nothing_else(company, model):
    user = with_deals(company, "rememberer")
    first, _ = user.ask(FASTEST)
    reworded = "What are the 3 fastest-growing territories of the last 6 months?"
    [offer] = user.json("memory", "search", reworded)
    assert offer["question"] == FASTEST and 0.8 <= offer["similarity"] < 1 and 0 <= offer["age_seconds"] < 180
    model.requests.clear()
    reused, _ = user.ask(reworded, "reuse")
    assert (reused["reused"], reused["report"], reused["charts"]) == (True, first["report"], first["charts"])
    assert model.requests == []

    for near_miss in [
        FASTEST.replace("fastest", "slowest"),
        "Which are the bottom three territories by growth over the past six months?",
        FASTEST.replace("six", "three"),
        FASTEST.replace("three", "two"),
        FASTEST.replace("?", ", excluding Birch?"),
        FASTEST.replace("territories", "coastal territories"),
        WITH_MARKET,
    ]:
        assert offered(user, near_miss) != FASTEST, near_miss


def test_another_year_is_another_question(shop, model):
    question = "What was the total freight in 2024?"
    shop.ask(question)
    assert (offered(shop, question), offered(shop, question.replace("2024", "2025"))) == (question, None)


def test_remembered_values_stay_exact(company, model):
    cells = {
        "INT8": "9007199254740993",
        "NUMERIC": "0.12345678901234567891",
        "DATE": "2026-01-31",
        "TIMESTAMP": "2026-01-31 12:00:00",
        "INTERVAL": "1 mon 2 days",
        "UUID": "6ba7b810-9dad-11d1-80b4-00c04fd430c8",
    }
    columns = ", ".join(f"'{cell}'::{kind} AS a_{kind}" for kind, cell in cells.items())
    user = with_schema(company, "vault", f"CREATE TABLE deposits AS SELECT {columns}")
    user.swarm("teach", "example", "List the deposits", "SELECT * FROM vault.deposits")
    first, again = (user.ask("List the deposits", memory)[0] for memory in ("refresh", "reuse"))
    assert again["reused"] and again["queries"][0]["rows"] == [list(cells.values())]
    assert again["tables"] == first["tables"]


def test_a_report_is_not_offered_once_the_rows_or_the_terms_change(company, model):
    user, question = with_deals(company, "changer"), "What is the total revenue by territory?"
    user.ask(question)
    assert offered(user, question) == question
    company.call(company.db.execute("UPDATE changer_deals SET net_bookings_usd = net_bookings_usd + 1 WHERE true"))
    assert offered(user, question) is None
    user.swarm("teach", "define", "revenue", "bookings times 2")
    assert offered(user, question) is None


@pytest.mark.slow
def test_a_shared_report_goes_to_colleagues_for_as_long_as_their_grants_cover_it(company, model):
    owner, question = with_deals(company, "owner"), "What are the total bookings by territory?"
    colleague, stranger = Asker(company, *company.add_user("peer")), Asker(company, *company.add_user("far", "other"))
    run_id = owner.ask(question)[0]["run_id"]

    def is_offered(user):
        return run_id in [offer["run_id"] for offer in [user.ask(question, None)[0]["offer"]] if offer]

    assert "no remembered report" in colleague.swarm("memory", "share", run_id, check=False).stderr
    owner.swarm("memory", "share", run_id)
    assert not is_offered(colleague)
    for user in (colleague, stranger):
        company.call(admin.grant_select(company.db, "public", "owner_deals", user.runs.user.login))
    assert colleague.ask(question, "reuse")[0]["offer"]["shared"] is True
    assert not is_offered(stranger)
    company.call(
        company.db.run(lambda db: db.execute(f"REVOKE SELECT ON owner_deals FROM {colleague.runs.user.login}"))
    )
    assert not is_offered(colleague)
    company.call(admin.grant_select(company.db, "public", "owner_deals", colleague.runs.user.login))
    owner.swarm("memory", "share", run_id, "--stop")
    assert not is_offered(colleague)


@pytest.mark.parametrize(
    ("other", "is_alike"),
    [
        ("Name the three best shops in Leeds by revenue for 2024", True),
        ("What are the top 3 shops in Leeds by revenue in 2025?", False),
        ("What are the bottom 3 shops in Leeds by revenue in 2024?", False),
        ("What are the top 4 shops in Leeds by revenue in 2024?", False),
        ("What are the top 3 shops in York by revenue in 2024?", False),
        ("What are the top 3 shops not in Leeds by revenue in 2024?", False),
        ("What are the top 3 shops in Leeds by profit in 2024?", False),
    ],
)
def test_wording_alone_tells_a_near_miss(other, is_alike):
    assert wording.is_alike("What are the top 3 shops in Leeds by revenue in 2024?", other, date.today()) is is_alike


@pytest.mark.parametrize(("keys", "reused"), [(b"y\n", True), (b"n\n", False)])
def test_a_terminal_is_asked_whether_to_reuse(company, model, keys, reused):
    Asker(company).ask(FASTEST)
    model.requests.clear()
    keyboard, terminal = pty.openpty()
    os.write(keyboard, keys)
    subprocess.run(
        [*SWARM, "ask", FASTEST],
        env=os.environ | company.env,
        stdin=terminal,
        stderr=terminal,
        stdout=subprocess.PIPE,
        check=True,
    )
    assert b"Reuse that report?" in os.read(keyboard, 65536)
    assert (model.requests == []) is reused
