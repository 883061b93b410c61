"""The whole stack with a real model. `make test` runs the demo with a tiny one; the stand-by's cases are slow."""

import contextlib
import os
import signal
import subprocess
from pathlib import Path

import pytest

from swarm.analyst.model_names import STAND_BY
from swarm.local import sample
from tests.analyst.conftest import deals
from tests.stack.conftest import Home
from tests.support.fleet import SWARM

pytestmark = pytest.mark.timeout(900)


TINY = "hf:HuggingFaceTB/SmolLM2-135M-Instruct"


@contextlib.contextmanager
def after_the_demo(folder, model):
    with Home(folder) as home:
        home.env["SWARM_MODEL"] = model
        home.output = home.swarm("demo").stdout
        yield home


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    with after_the_demo(tmp_path_factory.mktemp("demo"), STAND_BY) as home:
        yield home


@pytest.fixture
def tiny_demo(tmp_path):
    with after_the_demo(tmp_path, TINY) as home:
        yield home


@pytest.mark.parametrize("fixture", ["tiny_demo", pytest.param("demo", marks=pytest.mark.slow)])
def test_the_demo_prints_a_verified_report(request, fixture):
    demo = request.getfixturevalue(fixture)
    assert "**Verified.**" in demo.output
    assert "mostly our own work" in demo.output
    assert "Made-up" in demo.output and sample.NOTES_SOURCE in demo.output


@pytest.mark.slow
def test_the_demos_question_is_offered_when_reworded_and_not_when_changed(demo):
    reworded = (
        "What were the top 3 regions by revenue growth in the last 6 months,"
        " and is that due to the SaaS market this year or to our own efforts?"
    )
    assert [offer["question"] for offer in demo.json("memory", "search", reworded)] == [sample.QUESTION]
    assert demo.json("ask", reworded, "--reuse")["reused"]
    for changed in (reworded.replace("top", "bottom"), sample.QUESTION.replace("six", "three")):
        assert demo.json("memory", "search", changed) == []


@pytest.mark.slow
def test_the_same_kind_of_question_on_another_table_while_the_workers_are_killed(demo, tmp_path):
    (tmp_path / "deals.csv").write_text(deals())
    demo.swarm("load", tmp_path / "deals.csv")
    question = "Over the last half year, which 3 territories increased their bookings the most? Was it the market?"
    with subprocess.Popen(
        [*SWARM, "ask", question], env=os.environ | demo.env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
    ) as asking:
        next(line for line in asking.stderr if "SQL specialist" in line)
        for worker in demo.json("status")["workers"]:
            os.kill(worker["pid"], signal.SIGKILL)
        demo.swarm("up")
        report = asking.stdout.read()
    assert demo.json("runs")[0]["attempts"] == 2
    assert "**Verified.**" in report and "cannot judge the market" in report
    assert report.index("| Birch") < report.index("| Cedar") < report.index("| Elm Park")


@pytest.mark.slow
def test_a_real_shops_sales(demo):
    if not (file := os.environ.get("SWARM_TEST_RETAIL_CSV")):
        pytest.skip("SWARM_TEST_RETAIL_CSV names no copy of December 2010 of the UCI Online Retail data")
    demo.swarm("load", Path(file), "--table", "sales")
    answer = demo.json("ask", "Which three countries bought the most units?")
    assert answer["verified"]
    assert answer["queries"][0]["rows"] == [["United Kingdom", 298101], ["Netherlands", 6811], ["Germany", 6723]]
