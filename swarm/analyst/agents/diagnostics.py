"""Asks how the cluster is doing before any business SQL is sent, and waits while it is in trouble."""

import asyncio
import time

from langgraph.types import Command

from swarm.analyst.state import State, asked
from swarm.durable.tools import as_run_user
from swarm.errors import ToolFailed, Unavailable
from swarm.journal.attempt import current_attempt

RETRY_SECONDS = 1


async def diagnostics(state: State) -> Command[str]:
    try:
        async with as_run_user() as tools:
            status = await tools.call("get_cluster_status")
            slow = await tools.call("get_slow_queries")
    except (Unavailable, ToolFailed) as error:
        return await wait_or_give_up(state, str(error))

    needs_sql = bool(asked(state["parts"], "data"))
    verdict = ": ".join(filter(None, [f"cluster is {status['state']}", status["reason"]]))
    if needs_sql and status["state"] in ("overloaded", "unavailable"):
        return await wait_or_give_up(state, f"The {verdict}.")
    line = f"diagnostics: the {verdict}; {len(slow['running'])} slow queries are running"
    update = {"status": status, "slow_queries": slow, "progress": [line]}
    return Command(goto="sql_specialist" if needs_sql else "analyst", update=update)


async def wait_or_give_up(state: State, trouble: str) -> Command[str]:
    """Each look is a step of the graph, so the wait goes on where it was if the worker dies."""
    limit = current_attempt().settings.health_wait_seconds
    since = state["waiting_since"] or time.time()
    if time.time() - since >= limit:
        failure = f"{trouble} The question was given up after waiting {limit:g} s."
        return Command(goto="analyst", update={"failure": failure, "progress": ["diagnostics: giving up"]})
    if state["waiting_since"]:
        await asyncio.sleep(RETRY_SECONDS)
    news = [] if state["waiting_since"] else [f"diagnostics: {trouble} Waiting for up to {limit:g} s."]
    return Command(goto="diagnostics", update={"waiting_since": since, "progress": news})
