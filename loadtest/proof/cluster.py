"""Three database nodes on loopback, and what can be done to them."""

import contextlib
import signal
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import psutil
import psycopg

from swarm.db.database import Params
from swarm.db.urls import connection_options
from swarm.errors import SwarmError
from swarm.local import cockroach
from swarm.local.processes import Processes
from swarm.local.state import State

from .proxy import at_ports

_LEASEHOLDER = "SELECT lease_holder FROM [SHOW RANGES FROM TABLE swarm_journal WITH DETAILS] LIMIT 1"


def wait_for[T](what: str, look: Callable[[], T | None], seconds: float = 120, every: float = 0.1) -> T:
    """Until `look` gives something true. A database that is away counts as not yet."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        with contextlib.suppress(psycopg.OperationalError):
            if found := look():
                return found
        time.sleep(every)
    raise SwarmError(f"Waited {seconds:g} s in vain for {what}.")


def fetch(url: str, sql: str, params: Params = None) -> list[tuple[Any, ...]]:
    with psycopg.connect(**connection_options(url), autocommit=True) as connection:
        cursor = connection.execute(sql, params)
        return cursor.fetchall() if cursor.description else []


def send(processes: Iterable[psutil.Process], number: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            process.send_signal(number)


class Cluster(ABC):
    prefix: str
    url: str  # the admin's, which lists every node

    def __init__(self, state: State, processes: Processes) -> None:
        self._state = state
        self._processes = processes
        self.nodes = [f"{self.prefix}-{number}" for number in (1, 2, 3)]
        self.ports = [state.port(node) for node in self.nodes]
        self.settings: dict[str, str] = {}  # for the fleet

    @abstractmethod
    def start(self) -> None:
        """Starts the nodes that are not running, and returns when any one may be lost."""

    @abstractmethod
    def restart(self) -> None:
        """Starts the nodes that are not running."""

    @abstractmethod
    def leader(self) -> str:
        """The node that writes to the journal go through."""

    @abstractmethod
    def partition(self, node: str) -> contextlib.AbstractContextManager[None]:
        """Cuts it off from its peers."""

    def sizes(self) -> dict[str, float]:
        """What the engine can say of the work that it has done."""
        return {}

    def url_of(self, node: str) -> str:
        return at_ports(self.url, self._state.port(node))

    def processes_of(self, node: str) -> list[psutil.Process]:
        return list(filter(None, [self._processes.find(node)]))

    def stop_dead(self, node: str) -> list[psutil.Process]:
        """Freezes all of a node's processes. The second pass gets those that were being forked."""
        for _ in range(2):
            send(processes := self.processes_of(node), signal.SIGSTOP)
        return processes

    @contextlib.contextmanager
    def freeze(self, node: str) -> Iterator[None]:
        processes = self.stop_dead(node)
        try:
            yield
        finally:
            send(processes, signal.SIGCONT)

    @contextlib.contextmanager
    def kill(self, node: str) -> Iterator[None]:
        send(self.stop_dead(node), signal.SIGKILL)
        yield
        wait_for(f"{node} to die", lambda: not self._processes.find(node))
        self.restart()


class Cockroach(Cluster):
    prefix = "cockroach"

    def start(self) -> None:
        self.restart()
        wait_for("three replicas of each range", self._is_replicated, seconds=300, every=1)

    def restart(self) -> None:
        self._state.nodes = len(self.nodes)
        self.url = cockroach.start(self._state, self._processes)
        self.settings = cockroach.health_settings(self._state)

    def leader(self) -> str:
        """The leaseholder of the journal's first range. A node with one store gives it its own number."""
        [(store,)] = fetch(self.url, _LEASEHOLDER)
        return next(node for node in self.nodes if int(fetch(self.url_of(node), "SHOW node_id")[0][0]) == store)

    def partition(self, node: str) -> contextlib.AbstractContextManager[None]:
        """Peers and clients share a port and TLS, so no proxy can tell them apart. To peers, a freeze is the same."""
        return self.freeze(node)

    def _is_replicated(self) -> bool:
        return not fetch(self.url, "SELECT 1 FROM [SHOW CLUSTER RANGES] WHERE array_length(replicas, 1) < 3")
