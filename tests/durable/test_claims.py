"""Claims go through the example while workers are killed and frozen and connections are cut."""

import itertools
import random
import signal
import threading
from collections import Counter

import pytest

from examples.payment_server import Handler, PaymentServer
from tests.durable.conftest import DURABLE, EXAMPLES
from tests.support.waiting import until

ROUND = 100


@pytest.fixture
def provider(office, monkeypatch):
    monkeypatch.setattr(Handler, "log_message", lambda *_: None)
    office.call(office.db.execute("DROP TABLE ledger"))
    office.call(office.db.execute("CREATE TABLE ledger (claim_id TEXT, cents INT8, receipt TEXT)"))
    with PaymentServer(0) as server:
        server.handle_error = lambda *_: None  # a killed worker hangs up
        threading.Thread(target=server.serve_forever, daemon=True).start()
        office.env["PAYMENTS_URL"] = f"http://127.0.0.1:{server.server_port}"
        yield server
        server.shutdown()


def process_claims(office, provider, proxy, count, config=EXAMPLES, **env):
    """Returns the claims that were approved, how often each was paid, and how often each was booked."""
    env |= {"SWARM_LEASE_SECONDS": "2", "SWARM_DATABASE_URL": office.service_url(proxy.url)}
    chance, approved, run_ids = random.Random(11), set(), []
    workers = [office.worker(config, **env) for _ in range(2)]
    faults = itertools.chain.from_iterable(chance.sample(["kill", "freeze", "cut"], 3) for _ in itertools.count())
    for first in range(0, count, ROUND):
        batch = [office.start("claims", {"cents": n + 1}, thread_id=f"C-{n}") for n in range(first, first + ROUND)]
        items = [item for run_id in batch for item in office.asked(run_id)]
        paid_before, fault = len(provider.payments), next(faults)
        proxy.stall()  # so that the decisions arrive together, and the fault meets many payments under way
        for item in items:
            is_approved = chance.random() < 0.8
            office.call((office.desk.approve if is_approved else office.desk.reject)(item.id))
            approved |= {item.thread_id} if is_approved else set()
        proxy.flow()
        least = paid_before + chance.randint(1, 30)
        until(lambda least=least: len(provider.payments) >= least)
        busiest = office.rows(
            "SELECT lease_id FROM swarm_runs WHERE status = 'running' GROUP BY 1 ORDER BY count(*) DESC"
        )
        workers.sort(
            key=lambda worker: ((lease := office.lease_of(worker)) and [(lease.lease_id,)] == busiest[:1]) or 0
        )
        victim = workers[-1]
        if fault == "cut":
            proxy.cut()
        elif fault == "kill":
            victim.kill()
            workers[-1] = office.worker(config, **env)
        else:
            victim.send_signal(signal.SIGSTOP)
            until(lambda victim=victim: not office.lease_of(victim))
            for run_id in batch:
                office.finish(run_id)
            victim.send_signal(signal.SIGCONT)
            until(lambda victim=victim: office.lease_of(victim))
        run_ids += batch

    # An operator settles what is unknown, once no old worker can still send anything.
    for run_id in run_ids:
        office.finish(run_id)
    for worker in workers:
        worker.terminate()
        worker.wait()
    office.worker(config, **env)
    for item in office.call(office.desk.inbox()):
        found = [payment["receipt"] for payment in provider.payments if payment["key"] == item.request["key"]]
        office.call(office.desk.resolve(item.id, performed=bool(found), result=next(iter(found), None)))
    for run_id in run_ids:
        office.finish(run_id)
    booked = Counter(claim for (claim,) in office.rows("SELECT claim_id FROM ledger"))
    return Counter(approved), Counter(payment["claim_id"] for payment in provider.payments), booked


@pytest.mark.timeout(600)
@pytest.mark.parametrize("count", [300, pytest.param(1000, marks=pytest.mark.slow)])
def test_each_approved_claim_is_paid_and_booked_once(office, provider, proxy, count):
    approved, paid, booked = process_claims(office, provider, proxy, count)
    assert approved == paid == booked
    assert office.rows("SELECT status, count(*) FROM swarm_runs GROUP BY 1") == [("success", count)]
    assert office.rows("SELECT count(*) FROM swarm_runs WHERE attempt > 2") > [(0,)]


@pytest.mark.slow
@pytest.mark.timeout(600)
@pytest.mark.parametrize("without", ["fence", "record"])
def test_the_check_fails_without_the_fence_or_the_effects_record(office, provider, proxy, without):
    approved, paid, booked = process_claims(
        office, provider, proxy, 1000, DURABLE.with_name("sabotage.json"), WITHOUT=without
    )
    print(f"{(paid - approved).total()} payments and {(booked - approved).total()} bookings too many")
    assert (paid - approved) + (booked - approved)
