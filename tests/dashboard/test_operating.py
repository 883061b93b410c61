"""Runs, Inbox, Performance and Fleet, in the browser."""

import re

import pytest
from playwright.sync_api import expect

from swarm.errors import BadInput
from swarm.server.pages import rewinds
from tests.dashboard.conftest import assert_accessible

# The two oldest are decided, and the very oldest last.
CROWD = """
INSERT INTO swarm_waits (wait_id, tenant, run_id, kind, slot, request, status, created_at, decided_at)
SELECT gen_random_uuid(), 'crowded', gen_random_uuid(), 'approval', '', convert_to('"item ' || n::text || '"', 'UTF8'),
       CASE WHEN n > 68 THEN 'approved' ELSE 'open' END, now() - n * INTERVAL '1 minute',
       CASE WHEN n > 68 THEN now() - (70 - n) * INTERVAL '1 second' END
FROM generate_series(1, 70) AS n
"""


def select(page, name):
    page.get_by_role("group", name="Execution graph").get_by_role("link", name=name).first.press("Enter")
    expect(page.locator("#panel h2")).to_contain_text(name)
    return page.locator("#panel")


def test_finding_explaining_rewinding_and_comparing_a_run(page, centre):
    run_id = centre.refund("Zoë Quill")
    failed, _ = centre.finish(centre.start("raises", {}))
    page.get_by_role("link", name="Runs").click()
    page.get_by_label("Status").select_option("failed")
    expect(page.locator(".runs > li").first).to_contain_text(str(failed.run_id)[:8])
    expect(page.locator(".runs .badge:not(.bad)")).to_have_count(0)
    assert_accessible(page)
    for words in (str(run_id)[:8], "zoë quill"):
        page.goto("/ui/runs")
        page.get_by_role("searchbox").fill(words)
        page.keyboard.press("Enter")
        expect(page.locator(".runs > li")).to_have_text([re.compile("Zoë Quill")])
    page.locator(".runs a").click()

    expect(page.locator(".node .name")).to_have_text(["Input", "assess", "review", "settle"])
    expect(select(page, "settle").locator(".call")).to_contain_text(re.compile("pay.*500.*R-500", re.S))
    page.locator(".state").get_by_role("link", name="cents").click()
    expect(page.locator(".chain > li")).to_contain_text([re.compile("assess.*cents = 500", re.S), "share = 0.5"])
    assert_accessible(page)

    select(page, "assess").get_by_role("link", name="Edit and rewind").click()
    expect(page.locator("section").first).to_contain_text(re.compile("Effects at stake.*pay.*R-500", re.S))
    assert_accessible(page)
    page.get_by_label("share").fill("four fifths")
    page.get_by_role("button", name="Rewind and run").click()
    expect(page.get_by_role("alert")).to_contain_text("share")
    page.get_by_label("share").fill("0.8")
    page.get_by_label("Allow pay to happen again").check()
    page.get_by_role("button", name="Rewind and run").click()
    expect(page.locator(".sides pre")).to_have_text(["0.5", "0.8", "500", "800", "R-500", "R-800"])
    assert [centre.count(f"paid Zoë Quill {cents}") for cents in (500, 800)] == [1, 1]
    assert_accessible(page)


def test_a_step_shows_its_prompt_reply_and_sql_and_the_audit_trail_has_that_sql(page, centre):
    page.goto(f"/ui/runs/{centre.answered('What is the total quantity of Pad?')}")
    expect(select(page, "analyst").locator(".call[open]")).to_contain_text(re.compile("Prompt.*17.*Reply.*17", re.S))
    expect(select(page, "sql_specialist").locator(".call[open]")).to_contain_text(re.compile("SQL.*'Pad'.*17", re.S))
    assert_accessible(page)

    later = centre.start("refunds", {}, delay=3600)
    page.get_by_role("link", name="Fleet").click()
    expect(page.get_by_role("group", name="Workers")).to_contain_text(re.compile(rf":{centre.working.pid}\s+Alive"))
    expect(page.get_by_role("group", name="Database nodes")).to_contain_text("Up")
    expect(page.get_by_role("group", name="Audit trail")).to_contain_text("'Pad'")
    assert_accessible(page)
    page.get_by_role("group", name="Queue").get_by_role("link", name="refunds").click()
    page.locator(f"a[href$='{later}']").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.locator("h1")).to_contain_text("Cancelled")


def test_a_thousand_steps_fit_on_a_screen_and_the_outlier_leads_to_its_run(page, centre):
    page.goto("/ui/performance?graph=long")
    expect(page.get_by_text("No agent has run in this period")).to_be_visible()
    run, _ = centre.finish(centre.start("long", {"turns": 490}))
    expect(page.locator(".tile .value").first).to_have_text("1,000")  # without a reload
    expect(page.locator(".notice.warn:visible")).to_contain_text("long/think takes")
    assert_accessible(page)
    page.get_by_role("group", name="Outliers").get_by_role("link", name=str(run.run_id)[:8]).first.click()

    expect(page.locator(".node")).to_contain_text(["Input", "490 steps", "490 steps", "20 steps"])
    assert page.get_by_role("group", name="Execution graph").bounding_box()["height"] < 400
    select(page, "think").get_by_role("link", name="think, step 15").first.click()
    expect(page.locator("#panel .change pre")).to_have_text(["7", "8"])


def test_deciding_in_the_inbox(page, centre):
    approved, rejected = (centre.refund(name, price=50_000) for name in ("<b>Yes</b> Ltd", "No Ltd"))
    [unknown] = centre.asked(centre.play([["send", "letter flaky"]]))
    page.get_by_role("link", name="Inbox").click()
    assert_accessible(page)
    for words, choice, text in [
        ("<b>Yes</b> Ltd", "Approve", "Checked"),
        ("No Ltd", "Reject", ""),
        ("letter flaky", "It happened", '{"text": "posted"}'),
    ]:
        item = page.locator(".item", has_text=words)
        item.get_by_role("textbox").fill(text)
        item.get_by_role("button", name=choice).click()
        expect(item).to_have_count(0)
    assert [centre.finish(each)[1].values["receipt"] for each in (approved, rejected)] == ["R-25000", "none"]
    assert centre.log(unknown.run_id) == ["posted"]
    assert centre.count("sent letter flaky") == 1
    expect(page.get_by_role("group", name="Recently decided")).to_contain_text("Checked")


def test_recent_decisions_show_behind_any_number_of_waiting_items(centre):
    token, _ = centre.add_user("clerk", tenant="crowded", roles=["approve"])
    centre.call(centre.db.execute(CROWD))
    with centre.visitor(token) as visitor:
        decided = visitor.get("/ui/inbox").text.partition("Recently decided")[2]
    assert re.findall(r"item \d+", decided) == ["item 70", "item 69"]


def test_a_double_click_approves_one_request(page, centre):
    for name in ("Seen Ltd", "Unseen Ltd"):
        centre.refund(name, price=50_000)
    page.goto("/ui/inbox")
    with page.expect_navigation():
        page.locator(".item", has_text=re.compile("Seen Ltd")).get_by_role("button", name="Approve").click()
    following = page.locator(".item", has_text="Unseen Ltd")
    following.get_by_role("button", name="Approve").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    following.get_by_role("button", name="Reject").click()
    expect(page.get_by_role("row").filter(has_text="Unseen Ltd")).to_contain_text("Rejected")


def test_a_rewind_that_would_pay_another_amount_waits_in_the_inbox(page, centre):
    page.goto(f"/ui/runs/{centre.refund('Twice Ltd')}/rewind/assess")
    page.get_by_label("price").fill("600")
    page.get_by_role("button", name="Rewind and run").click()
    page.get_by_role("link", name="the inbox").click()
    item = page.locator(".item", has_text="Twice Ltd")
    expect(item).to_contain_text(re.compile("a second time.*New branch.*300.*Old branch.*500.*R-500", re.S))
    item.get_by_role("textbox").fill('"R-500"')
    item.get_by_role("button", name="Skip it").click()
    page.get_by_role("group", name="Recently decided").get_by_role("link").first.click()
    expect(page.locator("h1")).to_contain_text("Succeeded")
    assert centre.count("paid Twice Ltd 300") == 0


def test_a_rewind_does_not_write_back_the_mask_of_a_secret(page, centre):
    page.goto(f"/ui/runs/{centre.refund('Acme, password=hunter22')}/rewind/assess")
    customer = page.get_by_label("customer")
    customer.fill(customer.input_value().replace("Acme", "Apex"))
    page.get_by_role("button", name="Rewind and run").click()
    expect(page.get_by_role("alert")).to_contain_text("customer holds a secret")
    customer.fill('"Apex"')
    page.get_by_role("button", name="Rewind and run").click()
    expect(page.locator(".sides pre.after").first).to_have_text("Apex")


def test_a_rewind_does_not_write_back_the_ingredients_of_a_delta_channel():
    shown = {"snapshot": None, "writes since": [["a"]]}
    with pytest.raises(BadInput, match="Replace all that"):
        rewinds._edited("log", '{"snapshot": null, "writes since": [["b"]]}', shown)
    assert rewinds._edited("log", '["b"]', shown) == ["b"]


def test_arrow_keys_go_through_a_filter(page):
    page.goto("/ui/performance")
    page.get_by_label("Period").focus()
    for period in ("7d", "30d"):
        with page.expect_navigation(url=f"**/performance?period={period}&*"):
            page.keyboard.press("ArrowDown")
        expect(page.get_by_label("Period")).to_be_focused()


def test_signing_out_and_in_again_leads_back_to_the_page(page, centre):
    page.get_by_role("button", name="Sign out").click()
    page.wait_for_url("**/sign-in")
    page.goto("/ui/runs?status=failed")
    page.get_by_label("Your token").fill("swt_wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not known")
    assert_accessible(page)
    page.get_by_label("Your token").fill(centre.env["SWARM_TOKEN"])
    page.keyboard.press("Enter")
    expect(page.get_by_label("Status")).to_have_value("failed")
    assert page.evaluate("document.cookie") == ""
