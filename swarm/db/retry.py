"""The one retry policy. It may send any statement twice, so every write must be safe to repeat."""

import logging
from collections.abc import Awaitable, Callable

import psycopg
import tenacity

from swarm.db.tallies import TALLIES
from swarm.errors import Unavailable, first_line

log = logging.getLogger(__name__)

_TRANSIENT = (
    "40",  # a conflict, a deadlock, or a commit of unknown outcome
    "08",  # the connection broke
    "57P0",  # the node is stopping or starting
    "58C0",  # CockroachDB: a range, or the link between two nodes, is down
    "53300",  # too many connections
    "57014",  # a timeout; CockroachDB also sends it while leases move
    "25P03",  # our own idle_in_transaction_session_timeout
    "25P04",  # our own transaction_timeout
)
# CockroachDB reports a dropped session under its catch-all codes.
_CATCH_ALL = ("XXUUU", "XX000")
_DROPPED_SESSION = ("i/o timeout", "connection reset", "broken pipe", "connection refused")
_BACKOFF = tenacity.wait_random_exponential(multiplier=0.01, max=1)


def is_transient(error: BaseException) -> bool:
    if not isinstance(error, psycopg.Error):
        return False
    if error.sqlstate is None:
        return isinstance(error, psycopg.OperationalError)
    if error.sqlstate in _CATCH_ALL:
        return any(text in str(error) for text in _DROPPED_SESSION)
    return error.sqlstate.startswith(_TRANSIENT)


async def retrying[T](work: Callable[[], Awaitable[T]], patience: float) -> T:
    """Repeat `work` through transient errors for up to `patience` seconds."""
    try:
        return await work()  # nearly always enough, and a policy costs as much to build as a query to send
    except psycopg.Error as error:
        if not is_transient(error):
            raise
        _count(error)
    policy = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=_BACKOFF,
        stop=tenacity.stop_after_delay(patience),
        before_sleep=_log_retry,
        reraise=True,
    )
    try:
        async for attempt in policy:
            with attempt:
                result = await work()
    except psycopg.Error as error:
        if is_transient(error):
            raise Unavailable(f"The database is unavailable: {first_line(error)}") from error
        raise
    return result


def _count(error: BaseException | None) -> None:
    TALLIES.retries[getattr(error, "sqlstate", None) or "connection"] += 1


def _log_retry(state: tenacity.RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    _count(error)
    if state.attempt_number % 10 == 0:
        log.warning("Database try %d failed: %s", state.attempt_number, error)
