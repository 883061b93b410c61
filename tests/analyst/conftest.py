from datetime import date
from pathlib import Path

import psycopg
import pytest
from dateutil.relativedelta import relativedelta

from loadtest import throwaway
from swarm.analyst.glossary import Glossary
from swarm.analyst.language import clauses
from swarm.analyst.model import Model
from swarm.analyst.sql_stage import SqlStage
from swarm.durable.tools import as_token_holder
from swarm.loading import tables
from swarm.settings import Settings
from tests.support.fleet import Fleet
from tests.support.model import ScriptedModel, obliging

# Each doubles, halves or so from one half-year to the next, so the right answers are plain to see.
GROWTH = {"Alder": 10, "Birch": 100, "Cedar": 50, "Dogwood": -20, "Elm Park": 25}

FASTEST = "Which three territories grew fastest over the past six months?"
WITH_MARKET = FASTEST.replace("?", ", and does the SaaS market or our own work explain it?")

ORDERS = """\
OrderNo,Item,Quantity,UnitPrice,Placed,CustomerID,Country
A1,Pen,10,1.50,2025-03-01 09:00,1,France
A1,Ink,5,4.00,2025-03-01 09:00,1,France
A2,Pen,40,1.50,2025-04-02 10:00,2,New Zealand
A3,Pad,15,2.00,2026-04-03 11:00,3,Côte d'Ivoire
A4,Ink,1,4.00,2026-05-04 12:00,,Peru
A5,Pad,2,2.00,2026-05-05 12:00,4,New Zealand
"""


def deals():
    this_month = date.today().replace(day=1)
    rows = [
        f"{this_month - relativedelta(months=age):%Y-%m},{name},{1000 + 10 * growth * (age <= 6)}"
        for name, growth in GROWTH.items()
        for age in range(1, 13)
    ]
    return "\n".join(["period,sales_territory,net_bookings_usd", *rows])


def load(fleet, name, text, runs=None):
    (fleet.folder / "table.csv").write_text(text)
    user = (runs or fleet.runs).user
    fleet.call(tables.load(fleet.db, user, name, fleet.folder / "table.csv", replace=True))


@pytest.fixture(scope="package")
def _model():
    with ScriptedModel() as model:
        yield model


@pytest.fixture
def model(_model):
    _model.reply = obliging
    _model.requests.clear()
    return _model


@pytest.fixture(scope="package")
def company(server_url, tmp_path_factory, _model):
    """Two tables, an MCP server and a worker, which tests share because embeddings are slow to load."""
    with throwaway.database(server_url) as url, Fleet(url, tmp_path_factory.mktemp("company")) as fleet:
        load(fleet, "deals", deals())
        load(fleet, "orders", ORDERS)
        fleet.mcp()
        fleet.worker(SWARM_MODEL_SECONDS="3", **_model.env)
        yield fleet


@pytest.fixture(scope="package")
def shop(company):
    """A user who may read the shop's schema and no other."""
    return with_schema(company, "shop", (Path(__file__).parent / "shop.sql").read_text())


def with_table(fleet, name, text):
    """A user who may read that table and no other."""
    token, runs = fleet.add_user(name)
    load(fleet, name, text, runs)
    return Asker(fleet, token, runs)


def with_schema(fleet, name, statements):
    token, runs = fleet.add_user(name)
    with psycopg.connect(fleet.admin_url, autocommit=True) as connection:
        connection.execute(f"CREATE SCHEMA {name}")
        connection.execute(f"SET search_path = {name}")
        for statement in filter(str.strip, statements.split(";\n")):
            connection.execute(statement)
        connection.execute(f"GRANT USAGE ON SCHEMA {name} TO {runs.user.login}")
        connection.execute(f"GRANT SELECT ON ALL TABLES IN SCHEMA {name} TO {runs.user.login}")
    return Asker(fleet, token, runs)


class Asker:
    def __init__(self, fleet, token=None, runs=None):
        self.fleet, self.token, self.runs = fleet, token or fleet.env["SWARM_TOKEN"], runs or fleet.runs

    def solve(self, question, model=None, earlier=None, lessons=(), today=None, **settings):
        """The SQL stage alone, through the real MCP server. With no model, a call to one is an error."""
        if model:
            settings |= {"model": "scripted", "ollama_host": model.env["OLLAMA_HOST"]}
        settings = Settings(mcp_url=self.fleet.env["SWARM_MCP_URL"], token=self.token).model_copy(update=settings)

        async def work():
            async with as_token_holder(settings) as tools:
                stage = SqlStage(tools, Model(settings), Glossary(tuple(lessons)), "postgres", today or date.today())
                return await stage.answer_all(clauses.split(question), earlier)

        return self.fleet.call(work())

    def rows(self, question, **options):
        [finding] = self.solve(question, **options)
        assert not finding.problem, finding.problem
        return finding.rows

    def ask(self, question, memory="refresh", thread=None):
        """The whole graph on a worker: the answer, and the progress."""
        call, runs = self.fleet.call, self.runs
        run = call(runs.wait(call(runs.start("analyst", {"question": question, "memory": memory}, thread_id=thread))))
        assert run.status == "success", run.error
        values = call(runs.result(run)).values
        return values["answer"], "\n".join(values["progress"])

    def swarm(self, *arguments, **options):
        return self.fleet.swarm(*arguments, env={"SWARM_TOKEN": self.token}, **options)

    def json(self, *arguments):
        return self.fleet.json(*arguments, env={"SWARM_TOKEN": self.token})
