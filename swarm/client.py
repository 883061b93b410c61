"""Starting, steering and explaining runs from Python."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, Self

from swarm.db.portal import Portal
from swarm.lineage.questions import Lineage
from swarm.runtime.connected import Connected
from swarm.runtime.inbox import Inbox


class AsyncClient(Connected, Inbox, Lineage):
    """Runs, the inbox and lineage. Use it in `async with`."""


def _blocking[**P, T](
    method: Callable[Concatenate[AsyncClient, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Client, P], T]:
    @functools.wraps(method)
    def blocking(self: Client, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._portal.call(method(self._client, *args, **kwargs))

    return blocking


class Client:
    """`AsyncClient` for a plain `with`."""

    def __init__(self, database_url: str | None = None, token: str | None = None, *, pool_size: int = 10) -> None:
        self._client = AsyncClient(database_url, token, pool_size=pool_size)
        self._portal = Portal()

    def __enter__(self) -> Self:
        self._portal.open(self._client.__aenter__())
        return self

    def __exit__(self, *_: object) -> None:
        self._portal.call(self._client.__aexit__())
        self._portal.stop()

    start = _blocking(AsyncClient.start)
    resume = _blocking(AsyncClient.resume)
    get = _blocking(AsyncClient.get)
    recent = _blocking(AsyncClient.recent)
    wait = _blocking(AsyncClient.wait)
    result = _blocking(AsyncClient.result)
    cancel = _blocking(AsyncClient.cancel)
    retry = _blocking(AsyncClient.retry)
    inbox = _blocking(AsyncClient.inbox)
    approve = _blocking(AsyncClient.approve)
    reject = _blocking(AsyncClient.reject)
    resolve = _blocking(AsyncClient.resolve)
    trace = _blocking(AsyncClient.trace)
    why = _blocking(AsyncClient.why)
    affected = _blocking(AsyncClient.affected)
    state = _blocking(AsyncClient.state)
    diff = _blocking(AsyncClient.diff)
    rewind = _blocking(AsyncClient.rewind)
    check = _blocking(AsyncClient.check)
    stats = _blocking(AsyncClient.stats)
    audit = _blocking(AsyncClient.audit)
