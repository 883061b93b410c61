"""A claims processor: validate, ask a person, pay once, and book the payment once."""

import os
from datetime import timedelta
from typing import Literal, TypedDict

import httpx
import psycopg
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, StateGraph

from swarm import Immutable, Invariant, Transient, Transitions, Upgrade, approval, effect, govern, transaction

payments = httpx.AsyncClient(base_url=os.environ.get("PAYMENTS_URL", "http://127.0.0.1:8402"), timeout=30)


class Claim(TypedDict, total=False):
    claim_id: str
    cents: int
    status: Literal["VALID", "APPROVED", "REJECTED", "PAID"]
    approved_by: str | None
    receipt: str
    checks: int


async def find_payment(key: str) -> str | None:
    reply = await payments.get(f"/payments/{key}")
    return None if reply.status_code == 404 else str(reply.raise_for_status().json()["receipt"])


# This provider would take a repeated key as a second payment, so the effect is not marked idempotent.
@effect(per="claim_id", reconcile=find_payment)
async def pay(claim_id: str, cents: int, *, key: str) -> str:
    reply = await payments.post(f"/payments/{key}", json={"claim_id": claim_id, "cents": cents})
    return str(reply.raise_for_status().json()["receipt"])


@transaction
async def book(claim_id: str, cents: int, receipt: str, *, db: psycopg.AsyncConnection) -> None:
    await db.execute("INSERT INTO ledger (claim_id, cents, receipt) VALUES (%s, %s, %s)", [claim_id, cents, receipt])


async def validate(state: Claim, config: RunnableConfig) -> Claim:
    cents = state.get("cents")
    checks = [isinstance(cents, int), isinstance(cents, int) and 0 < cents <= 1_000_000]
    status: Literal["VALID", "REJECTED"] = "VALID" if all(checks) else "REJECTED"
    return {"claim_id": config["configurable"]["thread_id"], "status": status, "checks": len(checks)}


async def review(state: Claim) -> Claim:
    decision = approval({"claim_id": state["claim_id"], "cents": state["cents"]}, expires_in=timedelta(days=14))
    return {"status": "APPROVED", "approved_by": decision.by} if decision.approved else {"status": "REJECTED"}


async def settle(state: Claim) -> Claim:
    receipt = await pay(state["claim_id"], state["cents"])
    await book(state["claim_id"], state["cents"], receipt)
    return {"status": "PAID", "receipt": receipt}


def is_rejected(claim: Claim) -> bool:
    return claim["status"] == "REJECTED"


builder = StateGraph(Claim).add_node(validate).add_node(review).add_node(settle).add_edge(START, "validate")
builder.add_conditional_edges("validate", is_rejected, {True: END, False: "review"})
builder.add_conditional_edges("review", is_rejected, {True: END, False: "settle"})

graph = govern(
    builder.compile(),
    rules=[
        Transitions("status", {None: ["VALID", "REJECTED"], "VALID": ["APPROVED", "REJECTED"], "APPROVED": ["PAID"]}),
        Invariant("status", "paid only when approved", lambda claim: claim["status"] != "PAID" or claim["approved_by"]),
        Immutable("claim_id"),
        Immutable("cents"),
        Transient("checks"),
    ],
    version=2,
    upgrades={1: Upgrade(rename_fields={"amount": "cents"}, rename_nodes={"ask": "review"})},
)
