"""Going on in a terminal from what the dashboard shows."""

from tests.support.fleet import refusal

TWIN = """
INSERT INTO swarm_runs (run_id, tenant, user_id, graph, thread_id, shard, status, finished_at)
SELECT %s::uuid, tenant, user_id, graph, thread_id, shard, 'success', now() FROM swarm_runs WHERE run_id = %s
"""


def test_a_run_is_named_by_the_digits_that_pages_show(centre):
    run_id = centre.refund("Short Ltd")
    short = str(run_id)[:8]
    assert centre.json("runs", short)["run_id"] == str(run_id)
    assert centre.json("trace", short.upper()) == centre.json("trace", run_id)
    assert "is not a run's id" in refusal("cancel", short[:7], env=centre.env)

    stranger, _ = centre.add_user("short-sighted", roles=["ask"])
    assert refusal("runs", short, env=centre.env | {"SWARM_TOKEN": stranger}) == f"Error: There is no run {short}."

    twin = f"{short}-0000-0000-0000-000000000000"
    centre.call(centre.db.execute(TWIN, [twin, run_id]))
    assert f"{twin}, {run_id}. Give more" in refusal("cancel", short, env=centre.env)


def test_the_inbox_says_how_to_settle_an_effect(centre):
    [item] = centre.asked(centre.play([["send", "parcel flaky"]]))
    assert "swarm resolve ID --not-performed" in centre.swarm("inbox").stdout
    centre.swarm("resolve", item.id, "--result", '{"text": "posted"}')
    assert centre.log(item.run_id) == ["posted"]
    centre.clear()  # a call is flaky only the first time
