"""Forking a run, correcting it, and going on without repeating what was done."""

import json

import pytest

from swarm.errors import BadInput, NotFound, SwarmError, ThreadBusy
from tests.lineage.conftest import TEA, of_kind, steps_in
from tests.server.conftest import said
from tests.support.fleet import refusal
from tests.support.waiting import until


def test_a_wrong_exchange_rate_is_found_by_one_why_and_repaired_by_one_rewind(lab, client):
    invoice = json.dumps({"number": "I-7", "amount": "250.00", "currency": "EUR"})
    wrong = lab.json("run", "invoices", "--input", invoice, "--wait")["run_id"]
    [stale] = client.inbox()
    explanation = lab.swarm("why", wrong, "cents").stdout
    assert all(text in explanation for text in ("cents = 270000", "tool exchange_rate", 'output: "10.8"'))
    assert "describe" not in explanation

    right = lab.json("rewind", wrong, "--replace", 'exchange_rate="1.08"', "--wait")["run_id"]
    [asked] = client.inbox()
    assert (asked.request["cents"], str(asked.run_id)) == (27000, right)
    with pytest.raises(SwarmError):
        client.approve(stale.id)
    client.approve(asked.id)
    lab.reaches(asked.run_id, "success")
    assert [(each["invoice"], each["cents"]) for each in lab.provider.payments] == [("I-7", 27000)]
    assert lab.values(stale.run_id)["cents"] == 270000
    assert client.check(stale.thread_id)["faults"] == []


def test_a_set_value_leaves_the_original_whole_and_names_who_set_it(lab, client):
    run = lab.ran("order", TEA)
    before = client.trace(run, detail=True)
    fork = lab.rewound(run, "add_up", set={"price": 900})
    assert (lab.values(fork)["total"], lab.values(fork)["verdict"]) == (1800, "review")
    assert client.trace(run, detail=True) == before
    answer = client.why(fork, "total")
    assert [(node["by"], node["wrote"]) for node in of_kind(answer, "rewind")] == [("local", {"price": 900})]
    assert steps_in(answer) == {"add_up"}
    assert client.trace(fork)["summary"]["rewind"] == {"by": "local", "of": str(run), "before": "add_up"}
    assert lab.values(lab.rewound(fork, "add_up", set={"count": 1}))["total"] == 900


def test_a_set_value_replaces_a_field_that_has_a_reducer(lab):
    run = lab.called([["double", 1]], [["double", 2]])
    assert lab.values(lab.rewound(run, "two", set={"log": ["mended"]}))["log"] == ["mended", 4]


def test_a_model_reply_is_replaced_and_the_steps_other_replies_are_not_bought_again(lab):
    lab.model.script(["one"], ["wrong"])
    run = lab.called([["think", "First"], ["stream", "Second"]])
    fork = lab.rewound(run, replace={lab.nodes(run, "model")[1]["id"]: "right"})
    assert (lab.values(fork)["log"], len(lab.model.requests)) == (["one", "right"], 2)


def test_a_stock_agents_tool_call_is_replaced(lab):
    lab.model.script([("refund", {"order": "A-1"})])
    run = lab.ran("agent", said("Refund A-2"), "interrupted")
    corrected = {"tool_calls": [{"name": "refund", "args": {"order": "A-2"}}]}
    fork = lab.rewound(run, status="interrupted", replace={"scripted": corrected})
    assert lab.finish(fork)[1].interrupts[0]["value"]["action_requests"][0]["args"] == {"order": "A-2"}


def test_a_call_inside_a_subgraph_is_replaced(lab, client):
    run = lab.ran("wrapped_order", TEA)
    assert lab.values(lab.rewound(run, replace={"price_of": 7}))["total"] == 14
    with pytest.raises(BadInput, match="Rewind before inner"):
        client.rewind(run, "add_up")


def test_an_approval_is_asked_again_and_the_old_decision_stays_on_record(lab, client):
    run = lab.play([["ask", "pay?"]])
    client.approve(lab.asked(run)[0].id)
    lab.reaches(run, "success")
    fork = client.rewind(run, "one")["run_id"]
    client.reject(lab.asked(fork)[0].id)
    lab.reaches(fork, "success")
    assert [lab.values(each)["log"] for each in (run, fork)] == [["approved"], ["rejected"]]


def test_an_interrupt_is_asked_again(lab, client):
    lab.ran("script", {"first": [["interrupt", "name?"]]}, "interrupted", thread_id="asked")
    answered = lab.rested(client.resume("script", "Ada", thread_id="asked"))
    lab.rewound(answered, "one", "interrupted")
    assert lab.log(client.resume("script", "Bo", thread_id="asked")) == ["Bo"]


@pytest.mark.parametrize(("graph", "node"), [("script", "one"), ("nested_script", "inner")])
def test_what_is_at_stake_is_listed_and_not_repeated_unless_asked(lab, client, graph, node):
    run = lab.rested(lab.play([["send", "mail"]], [["book", graph]], graph=graph))
    plan = client.rewind(run, node, dry_run=True)
    assert [(each["kind"], each["arguments"], each["repeats"]) for each in plan["at_stake"]] == [
        ("effect", {"text": "mail"}, False),
        ("transaction", {"text": graph}, False),
    ]

    def done():
        return lab.count("sent mail"), len(lab.rows("SELECT 1 FROM ledger WHERE entry = %s", [graph]))

    again = lab.rewound(lab.rewound(run, node), node)
    assert (lab.values(again)["log"], done()) == (lab.values(run)["log"], (1, 1))
    lab.rewound(again, node, repeat=["send"])
    assert done() == (2, 1)


def test_an_effect_before_the_fork_is_not_at_stake_and_a_new_one_is_sent(lab, client):
    run = lab.rested(lab.play([["send", "early"]]))
    assert client.rewind(run, "two", dry_run=True)["at_stake"] == []
    lab.rewound(run, "two", set={"second": [["send", "late"]]})
    assert (lab.count("sent early"), lab.count("sent late")) == (1, 1)


@pytest.mark.parametrize("is_performed", [True, False])
def test_other_arguments_park_the_run_and_show_both(lab, client, is_performed):
    run = lab.rested(lab.play([["send", "100"]]))
    fork = client.rewind(run, "one", set={"first": [["send", "10"]]})["run_id"]
    [item] = lab.asked(fork)
    assert (item.request["arguments"], item.request["old_branch"]["arguments"]) == ({"text": "10"}, {"text": "100"})
    assert lab.count("sent 10") == 0
    assert "a second time" in lab.swarm("inbox").stdout
    client.resolve(item.id, performed=True, result="no receipt")
    assert "not what send returns" in lab.asked(fork)[0].request["objection"]
    client.resolve(item.id, performed=is_performed, result={"text": "by hand"} if is_performed else None)
    lab.reaches(fork, "success")
    assert (lab.values(fork)["log"], lab.count("sent 10")) == ((["by hand"], 0) if is_performed else (["10"], 1))


def test_an_effect_with_per_stays_single_even_when_told_to_repeat(lab):
    lab.rewound(lab.rested(lab.play([["send_once", "claim-1"]])), "one", repeat=["*"])
    assert lab.count("sent claim-1") == 1


def test_a_fork_through_the_sdk_repeats_nothing(lab):
    sdk = lab.sdk()
    thread = lab.run(lab.rested(lab.play([], [["send", "mail"]]))).thread_id
    [before_two] = [state["checkpoint"] for state in sdk.threads.get_history(thread) if state["next"] == ["two"]]
    assert sdk.runs.wait(thread, "script", checkpoint=before_two)["log"] == ["mail"]
    sdk.threads.update_state(thread, {"log": ["edited"]}, checkpoint=before_two, as_node="one")
    assert (sdk.runs.wait(thread, "script")["log"], lab.count("sent mail")) == (["edited", "mail"], 1)


def test_a_subgraph_that_an_update_restarts_repeats_nothing(lab):
    sdk, script = lab.sdk(), [["send", "mail"], ["interrupt", "go?"]]
    thread = lab.run(lab.rested(lab.play([], script, graph="nested_script"), "interrupted")).thread_id
    sdk.threads.update_state(thread, {"first": [["witness", "restarted"]]}, as_node="__start__")
    sdk.runs.wait(thread, "nested_script")
    assert sdk.runs.wait(thread, "nested_script", command={"resume": "yes"})["log"] == ["mail", "yes"]
    assert (lab.count("restarted"), lab.count("sent mail")) == (1, 1)


def test_the_vault_goes_back_too(lab):
    run = lab.rested(lab.play([["fact", "a", 1]], [["fact", "b", 2]]))
    assert lab.values(lab.rewound(run, "two", set={"second": [["facts"]]}))["log"] == [{"a": 1}]


def test_state_rules_apply(lab, client):
    run = lab.ran("ruled", TEA)
    refused = lab.rewound(run, "add_up", "error", set={"price": -1})
    assert "never negative" in lab.run(refused).error
    assert lab.values(lab.rewound(run, "add_up", set={"price": 1}))["total"] == 2


def test_a_node_that_ran_several_times_is_named_by_its_step(lab, client):
    run = lab.ran("counter", {"until": 3})
    assert "ran at steps 1, 2, 3" in refusal("rewind", run, "--before", "count", env=lab.env)
    assert lab.json("rewind", run, "--before", "count@2", "--set", "n=10", "--wait")["values"]["n"] == 11


def test_a_rewind_over_http_is_safe_to_repeat(lab):
    run, http = lab.ran("order", TEA), lab.http()
    body, key = {"before": "add_up", "set": {"count": 3}}, {"Idempotency-Key": "once"}
    [fork] = {http.post(f"/runs/{run}/rewind", json=body, headers=key).json()["run_id"] for _ in range(2)}
    assert lab.values(lab.rested(fork))["total"] == 900


def test_bad_rewinds_are_refused_and_start_nothing(lab, client):
    run = lab.rested(lab.play([["send", "x"]], thread_id="refusals"))
    for error, text, options in [
        (NotFound, "It ran: one, two", {"before": "three"}),
        (BadInput, "no field 'lgo'", {"before": "two", "set": {"lgo": []}}),
        (BadInput, "names 0 model, tool", {"replace": {"nothing": 1}}),
        (BadInput, "did not perform 'send'", {"before": "two", "repeat": ["send"]}),
        (BadInput, "Name the node", {}),
    ]:
        with pytest.raises(error, match=text):
            client.rewind(run, **options)
    assert "double quotes" in refusal("rewind", run, "--before", "two", "--set", "log=text", env=lab.env)
    busy = lab.play([["gate", "busy"]], thread_id="refusals")
    with pytest.raises(ThreadBusy):
        client.rewind(run, "one")
    lab.open_gate("busy")
    lab.rested(busy)
    assert len(lab.rows("SELECT 1 FROM swarm_runs WHERE thread_id = 'refusals'")) == 2


@pytest.mark.slow
def test_a_fork_whose_worker_dies_keeps_its_correction_and_repeats_nothing(bare_lab):
    lab = bare_lab
    doomed = lab.worker(SWARM_LEASE_SECONDS="2")
    lab.open_gate("hold")
    run = lab.called(
        [["look_up", "Oslo"], ["send", "mail"], ["witness", "held"], ["gate", "hold"]], [["book", "entry"]]
    )
    (lab.folder / "gate-hold").unlink()
    fork = lab.client.rewind(run, replace={"look_up": "sun"})["run_id"]
    until(lambda: lab.count("held") == 2)
    doomed.kill()
    lab.open_gate("hold")
    lab.worker()
    assert lab.log(fork)[0] == "sun"
    assert (lab.count("sent mail"), lab.rows("SELECT count(*) FROM ledger")) == (1, [(1,)])


def test_of_parallel_calls_of_one_tool_only_the_named_ones_are_replaced(lab):
    cities = ["Oslo", "Rome", "Lima"]
    lab.model.script([("look_up", {"city": city}) for city in cities], *[["Done"]] * 3)
    run = lab.ran("forecaster", said("Weather?"))
    calls = {node["input"]["city"]: node["id"] for node in lab.nodes(run, "tool")}

    def results(**replace):
        fork = lab.rewound(run, replace={calls[city]: value for city, value in replace.items()})
        return [each["content"] for each in lab.values(fork)["messages"] if each["type"] == "tool"]

    assert results(Rome="sun") == ["rain in Oslo", "sun", "rain in Lima"]
    assert results(Oslo="snow", Lima="fog") == ["snow", "rain in Rome", "fog"]


def test_of_equal_calls_one_is_replaced_and_a_second_correction_keeps_the_first(lab):
    lab.model.script(["a"], ["b"], ["c"])
    run = lab.called([["think", "Guess"]] * 3)
    fork = lab.rewound(run, replace={lab.nodes(run, "model")[1]["id"]: "B"})
    again = lab.rewound(fork, replace={lab.nodes(fork, "model")[2]["id"]: "C"})
    assert [lab.values(each)["log"] for each in (fork, again)] == [["a", "B", "c"], ["a", "B", "C"]]


def test_a_replacement_that_no_call_takes_is_reported(lab, client):
    def unused(fork):
        return [each["text"] for each in client.trace(fork)["summary"]["anomalies"] if each["kind"] == "unused"]

    lab.model.script(["wrong"])
    run = lab.called([["look_up", "Oslo"], ["think", "Guess"]])
    assert unused(lab.rewound(run, replace={"look_up": "sun", lab.nodes(run, "model")[0]["id"]: "right"})) == []
    skipping = lab.rewound(run, set={"first": []}, replace={"look_up": "sun"})
    assert unused(skipping) == ["look_up was not called as before, so its replacement was not used."]


def test_a_replacement_holds_when_an_interrupt_in_its_step_is_answered(lab, client):
    run = lab.called([["look_up", "Oslo"], ["interrupt", "Right?"]], status="interrupted")
    lab.rewound(run, status="interrupted", replace={"look_up": "sun"})
    assert lab.log(client.resume("calls", "yes", thread_id=lab.run(run).thread_id)) == ["sun", "yes"]


def test_a_tracked_methods_replacement_has_its_declared_type(lab):
    run = lab.ran("quoting", {"n": 1})
    assert lab.values(lab.rewound(run, replace={lab.nodes(run, "function")[0]["id"]: "1.08"}))["text"] == "11.88"


@pytest.mark.parametrize("depth", [1, 2])
def test_children_that_have_acted_are_at_stake_while_their_parent_still_waits(lab, client, depth):
    script = [["send", "child"], ["witness", "held"], ["gate", f"child-{depth}"]]
    for _ in range(depth):
        script = [["delegate", "script", [{"first": script}]]]
    run = lab.play(script)
    until(lambda: lab.count("held"))
    plan = client.rewind(run, "one")
    assert [(each["kind"], each["outcome"]) for each in plan["at_stake"]] == [("delegate", "unknown")]
    [item] = lab.asked(plan["run_id"])
    assert (len(item.request["old_branch"]["arguments"]["runs_that_acted"]), lab.count("sent child")) == (1, 1)
    lab.open_gate(f"child-{depth}")
    client.resolve(item.id, performed=False)
    lab.reaches(plan["run_id"], "success")
    assert lab.count("sent child") == 2


def test_an_unknown_outcome_that_a_fork_has_settled_is_known_to_the_next_fork(lab, client):
    lab.asked(run := lab.play([["send", "flaky"]], retries=1))
    fork = client.rewind(run, "one")["run_id"]
    client.resolve(lab.asked(fork)[0].id, performed=False)
    lab.reaches(fork, "success")
    assert [each["outcome"] for each in client.rewind(fork, "one", dry_run=True)["at_stake"]] == ["performed"]
    lab.rewound(fork, "one")
    assert lab.count("sent flaky") == 2


def test_an_operators_rewind_runs_with_the_rights_of_the_threads_owner(lab, client):
    owner = lab.client_of(lab.add_user("owner", roles=["ask"])[0])
    run = lab.rested(owner.start("order", TEA))
    trace = owner.trace(lab.rewound(run, "add_up"))
    assert (trace["run"]["user"], trace["summary"]["rewind"]["by"]) == ("owner", "local")
