"""What all requests share, and the caller of one."""

from contextvars import ContextVar
from dataclasses import dataclass
from uuid import UUID

from swarm.db.database import Database
from swarm.db.users import User
from swarm.errors import NotFound
from swarm.journal.saver import SwarmSaver
from swarm.journal.writer import Writer
from swarm.lineage.questions import Lineage
from swarm.runtime.enqueuing import Enqueuer
from swarm.runtime.graphs import Application, Graph, with_saver
from swarm.runtime.inbox import Inbox
from swarm.runtime.runs import Runs
from swarm.runtime.streams.following import Poller
from swarm.runtime.threads import Threads
from swarm.server.backlog import Backlog
from swarm.server.pulses import Pulses
from swarm.settings import Settings
from swarm.store.store import SwarmStore

POOL_SIZE = 10
# Someone is waiting, and would rather hear that the database is away.
PATIENCE_SECONDS = 2
REPLY_SECONDS = 10


class Services:
    def __init__(self, application: Application, settings: Settings) -> None:
        self.settings = settings
        self.db = db = Database.from_settings(
            settings, size=POOL_SIZE, patience=PATIENCE_SECONDS, reply_seconds=REPLY_SECONDS
        )
        self.enqueuer = Enqueuer(db)
        self.backlog = Backlog(db, settings.max_queued)
        self.poller = Poller(db)
        self.pulses = Pulses(db)
        self.saver = SwarmSaver.on_running_loop(Writer(db, tenant=_tenant), application.serde)
        self.store = SwarmStore.on_running_loop(
            db, tenant=_tenant, index=application.store_index, ttl=application.store_ttl
        )
        self.graphs = with_saver(application.graphs, self.saver)
        for graph in self.graphs.values():
            graph.store = self.store
        self.descriptions = application.descriptions
        self.is_stopping = False

    def graph(self, name: str) -> Graph:
        if name not in self.graphs:
            raise NotFound(f"There is no graph {name!r}. This server has: {', '.join(self.graphs)}.")
        return self.graphs[name]


@dataclass(frozen=True)
class Caller:
    services: Services
    user: User
    idempotency_key: str | None = None

    @property
    def db(self) -> Database:
        return self.services.db

    @property
    def runs(self) -> Runs:
        return Runs(self.db, self.user)

    @property
    def threads(self) -> Threads:
        return Threads(self.db, self.user)

    @property
    def inbox(self) -> Inbox:
        return Inbox(self.db, self.user)

    @property
    def lineage(self) -> Lineage:
        return Lineage(self.db, self.user, self.services.settings)

    def new_id(self, purpose: str = "") -> UUID:
        """A stateless run's thread has the run's id, so other threads made under the same key need a `purpose`."""
        return self.user.keyed_id(self.idempotency_key and purpose + self.idempotency_key)


CALLER: ContextVar[Caller] = ContextVar("swarm_caller")


def _tenant() -> str:
    return CALLER.get().user.tenant
