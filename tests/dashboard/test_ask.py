import csv
import io
import re
import threading
from uuid import UUID

import pytest
from playwright.sync_api import expect
from pypdf import PdfReader

from swarm.server.pages import starters
from tests.analyst.conftest import FASTEST
from tests.dashboard.conftest import CONFIG, SERVER, assert_accessible
from tests.support.model import obliging

pytestmark = pytest.mark.timeout(400)  # the first starts the fleet, a browser and the embedding model

HOSTILE = [
    "<img src=http://127.0.0.1:9/a onerror=alert(1)>",
    "![x](http://127.0.0.1:9/b) **bold**",
    '=HYPERLINK("http://127.0.0.1:9/c")',
    '#read("report.typ") $x$ | @y',
]


def ask(page, question):
    page.get_by_label("Your question").fill(question)
    with page.expect_navigation():
        page.keyboard.press("Enter")


def download(page, name):
    with page.expect_download() as started:
        page.get_by_role("link", name=name, exact=True).last.click()
    return started.value.path().read_bytes()


def text_of(pdf):
    return " ".join(" ".join(each.extract_text() for each in PdfReader(pdf).pages).replace("\u200b", "").split())


def upload(page, name, text):
    page.locator("[type=file]").set_input_files({"name": name, "mimeType": "text/csv", "buffer": text.encode()})


@pytest.fixture
def held(centre):
    """The model answers only once this is set."""
    release = threading.Event()
    centre.model.reply = lambda request: release.wait(120) and obliging(request)
    yield release
    release.set()


@pytest.fixture
def forgotten(centre):
    """Or a later test would be offered this one's reports."""
    yield
    centre.call(centre.db.execute("DELETE FROM swarm_memory WHERE true"))


def test_a_question_outlives_a_reload_and_a_killed_server_and_ends_in_a_report(page, centre, held):
    assert_accessible(page)
    ask(page, FASTEST)
    expect(page.locator(".agents .working")).to_have_text("Analyst: working")
    page.get_by_label("Your question").fill("And the slowest?")
    page.reload()
    expect(page.locator(".agents .done")).to_contain_text(["Memory", "Planner", "SQL"])
    expect(page.get_by_label("Your question")).to_have_value("And the slowest?")
    assert_accessible(page)

    centre.serving.kill()
    expect(page.get_by_text("The server is not answering")).to_be_visible()
    held.set()
    centre.serving = centre.server(CONFIG, **SERVER)
    expect(page.locator(".verdict")).to_contain_text("Verified")
    expect(page.get_by_text("The server is not answering")).to_be_hidden()
    page.locator(".chart img").evaluate("image => image.decode()")
    expect(page.locator(".report tbody tr td:first-child")).to_have_text(["Birch", "Cedar", "Elm Park"])
    page.get_by_text("The critic\u2019s verdict").click()
    expect(page.get_by_text("Each name and number matches a cell.")).to_be_visible()
    assert_accessible(page)

    page.locator(".summary").get_by_role("link", name="50.0%").press("Enter")
    expect(page.get_by_role("dialog").locator("dd")).to_have_text(["Cedar", "6000", "9000", re.compile("^50")])
    expect(page.get_by_role("dialog").locator("pre")).to_contain_text('sum("net_bookings_usd")')
    assert_accessible(page)
    page.keyboard.press("Escape")

    assert "Birch 6,000 12,000 100.0" in text_of(io.BytesIO(download(page, "PDF")))
    assert download(page, "Markdown").decode().startswith(f"# {FASTEST}")
    assert download(page, "CSV").decode("utf-8-sig").splitlines()[1].startswith("Birch,6000,12000,100")


@pytest.mark.slow
def test_reusing_refreshing_following_up_forgetting_and_deleting(page, centre):
    question = "What is the total quantity in France?"
    centre.answered(question)
    ask(page, "Total quantity in France?")
    expect(page.locator(".offer")).to_contain_text(re.compile(rf"{question[:-1]}.*\d+% similar · \d+ \w+ old", re.S))
    assert_accessible(page)
    centre.model.requests.clear()
    page.get_by_role("button", name="Reuse that report").click()
    expect(page.locator(".summary")).to_contain_text("15")
    expect(page.get_by_text("Reused from")).to_be_visible()
    assert not centre.model.requests

    ask(page, "What about New Zealand?")
    expect(page.locator(".summary")).to_contain_text(["15", "42"])
    page.goto("/ui/performance")
    expect(page.locator("dt:text('Reports reused') + dd")).to_have_text("1")

    page.goto("/ui/history")
    page.get_by_role("main").get_by_role("link", name="Total quantity in France?", exact=True).click()
    page.get_by_role("button", name="Forget").first.click()
    expect(page.get_by_role("button", name="Forget")).to_have_count(1)
    page.get_by_role("link", name="New investigation").click()
    ask(page, question)
    expect(page.locator(".summary")).to_contain_text("15")  # with no offer

    ask(page, question)
    page.get_by_role("button", name="Refresh").click()
    expect(page.locator(".summary")).to_have_count(2)
    expect(page.get_by_text("Reused from")).to_have_count(0)
    address = page.url
    with page.expect_navigation():
        page.get_by_role("button", name="Delete").click()
    assert page.goto(address).status == 404
    assert_accessible(page)
    assert not centre.rows("SELECT 1 FROM swarm_memory WHERE question = %s", [question])


def test_a_choice_in_a_stale_tab_does_not_answer_a_later_offer(page, centre, forgotten):
    first, second = (f"What is the {figure} quantity by country?" for figure in ("total", "average"))
    centre.answered(first), centre.answered(second)
    ask(page, first)
    expect(page.locator(".offer")).to_contain_text(first)
    other = page.context.new_page()
    other.goto(page.url)
    ask(other, second)
    expect(other.locator(".offer")).to_contain_text(second)
    page.get_by_role("button", name="Reuse that report").click()
    expect(page.get_by_role("alert")).to_contain_text("has gone on since this offer")
    other.get_by_role("button", name="Reuse that report").click()
    expect(other.get_by_text("Reused from")).to_contain_text(second)

    other.set_viewport_size({"width": 390, "height": 800})  # where the chart is drawn again rather than shrunk
    other.reload()
    assert other.locator(".chart img").evaluate("image => image.decode().then(() => image.naturalWidth)") <= 340


def test_a_rewound_report_stands_under_its_own_question(page, centre, forgotten):
    first, second, edited = (f"What is the total quantity of {item}?" for item in ("Pen", "Ink", "Pad"))
    run_id = centre.answered(first)
    centre.finish(centre.start("analyst", {"question": second, "memory": "refresh"}, thread_id=str(run_id)))
    with centre.visitor() as client:
        for form in ({}, {"field:question": f'"{edited}"'}):
            compared = client.post(f"/ui/runs/{run_id}/rewind/planner", data=form).headers["Location"]
            centre.finish(UUID(compared.split("/")[3]))
    page.goto(f"/ui/ask?thread={run_id}")
    expect(page.locator(".turn > h2")).to_have_text([first, second, first, edited])


def test_cancelling_and_failing_end_in_a_message(page, centre, held):
    ask(page, "What is the total quantity in Peru?")
    expect(page.locator(".agents .working")).to_have_text("Analyst: working")
    page.get_by_label("Your question").fill("And in France?")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("still being answered")
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_text("Cancelled by local.")).to_be_visible()
    held.set()
    page.get_by_role("button", name="Try again").click()
    expect(page.locator(".verdict")).to_contain_text("Verified")

    failed, _ = centre.finish(centre.start("analyst", {"question": "x" * 3000}))
    page.goto(f"/ui/ask?thread={failed.thread_id}")
    expect(page.locator(".notice.bad")).to_contain_text(re.compile("could not be answered.*2,000 characters"))
    expect(page.locator("[data-live]")).to_have_count(0)


def test_an_uploaded_file_gives_examples_and_its_text_stays_text(page, centre, tmp_path):
    csv.writer(rows := io.StringIO()).writerows(
        [["shipped", "carrier", "parcels"], *(["01/02/2026", name, 9 - place] for place, name in enumerate(HOSTILE))]
    )
    upload(page, "Post bag.csv", rows.getvalue())
    expect(page.locator("#uploaded")).to_contain_text("the option “Dates”")
    page.get_by_label("Dates").select_option("dmy")
    page.get_by_role("button", name="Load with these options").click()
    expect(page.locator("#uploaded")).to_contain_text("Loaded 4 rows into post_bag")

    page.get_by_role("button", name="What is the total parcels by carrier?").click()
    names = page.locator(".report tbody tr td:first-child")
    expect(names).to_have_count(4)
    assert sorted(names.all_text_contents()) == sorted(HOSTILE)
    expect(page.locator(".report img")).to_have_count(1)  # the chart
    exported = [row[0] for row in csv.reader(io.StringIO(download(page, "CSV").decode("utf-8-sig")))]
    assert sorted(exported[1:]) == sorted("'" * name.startswith("=") + name for name in HOSTILE)

    centre.swarm("ask", "What is the total parcels by carrier?", "--reuse", "--pdf", tmp_path / "report.pdf")
    squeezed = text_of(tmp_path / "report.pdf").replace(" ", "")
    assert all(name.replace(" ", "") in squeezed for name in HOSTILE)
    assert not any(each.annotations for each in PdfReader(tmp_path / "report.pdf").pages)


def test_every_kind_of_example_is_one_that_a_plan_answers(centre):
    token, runs = centre.add_user("curious")
    with centre.visitor(token) as client:
        assert "You have no tables yet" in client.get("/ui/ask").text
        text = "day,shop,takings\n" + "".join(
            f"2026-{m:02}-01,{s},{m * 7}\n" for m in range(1, 13) for s in ("Up", "Low")
        )
        client.post("/ui/upload?name=tills.csv", content=text).raise_for_status()
    questions = centre.call(starters.for_user(centre.db, runs.user)).questions
    assert len(questions) == 4
    for question in questions:
        run = centre.call(runs.wait(centre.call(runs.start("analyst", {"question": question, "memory": "refresh"}))))
        answer = centre.call(runs.result(run)).values["answer"]
        assert answer["verified"], answer["report"]


@pytest.mark.slow
def test_the_death_of_the_last_worker_is_said_and_the_question_goes_on(page, centre, held):
    ask(page, "What is the total quantity of Ink?")
    expect(page.locator(".agents .working")).to_have_text("Analyst: working")
    centre.working.kill()
    expect(page.get_by_text("No worker is answering")).to_be_visible()
    held.set()
    centre.working = centre.worker(CONFIG)
    expect(page.locator(".verdict")).to_contain_text("Verified")
