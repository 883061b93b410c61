"""The one retry policy. It may send any statement twice, so every write must be safe to repeat."""

import logging
from collections.abc import Awaitable, Callable
from typing import TypeVar

import psycopg
import tenacity

from swarm.errors import Unavailable, first_line

log = logging.getLogger(__name__)
T = TypeVar("T")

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


async def retrying(work: Callable[[], Awaitable[T]], patience: float) -> T:
    """Repeat `work` through transient errors for up to `patience` seconds."""

    def give_up(state: tenacity.RetryCallState) -> None:
        error = _error(state)
        raise Unavailable(f"The database is unavailable: {first_line(error)}") from error

    policy = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception(is_transient),
        wait=_BACKOFF,
        stop=tenacity.stop_after_delay(patience),
        before_sleep=_log_retry,
        retry_error_callback=give_up,
    )
    result: T = await policy(work)
    return result


def _error(state: tenacity.RetryCallState) -> BaseException:
    error = state.outcome and state.outcome.exception()
    assert error is not None
    return error


def _log_retry(state: tenacity.RetryCallState) -> None:
    level = logging.WARNING if state.attempt_number % 10 == 0 else logging.DEBUG
    log.log(level, "Database try %d failed: %s", state.attempt_number, first_line(_error(state)))
