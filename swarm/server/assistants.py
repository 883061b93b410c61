"""Assistants: one for each graph, and saved configurations with their versions."""

import json
from datetime import UTC, datetime
from typing import Any, NamedTuple
from uuid import UUID, uuid5

from swarm.db.database import Connection
from swarm.errors import Conflict, NotFound, TooMany
from swarm.journal.results import to_json
from swarm.server.requests import Json
from swarm.server.services import Caller

MAX_ASSISTANTS = 10_000
# LangGraph's server derives a graph's assistant id in this namespace, and clients have those ids stored.
_GRAPHS = UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
_ALWAYS = datetime(1970, 1, 1, tzinfo=UTC)

_THIS = "tenant = %(tenant)s AND assistant_id = %(id)s"
_CURRENT = """
SELECT assistant_id, a.user_id, version, v.body, a.created_at, a.updated_at
FROM swarm_assistants AS a JOIN swarm_assistant_versions AS v USING (tenant, assistant_id, version)
WHERE tenant = %(tenant)s
"""
_VERSIONS = f"SELECT version, body, created_at FROM swarm_assistant_versions WHERE {_THIS} ORDER BY version DESC"
_COUNT = "SELECT count(*) FROM swarm_assistants WHERE tenant = %(tenant)s"
_CREATE = """
WITH created AS (
    INSERT INTO swarm_assistants (tenant, assistant_id, user_id, version) VALUES (%(tenant)s, %(id)s, %(user)s, 1)
    ON CONFLICT DO NOTHING RETURNING tenant, assistant_id
)
INSERT INTO swarm_assistant_versions (tenant, assistant_id, version, body)
SELECT tenant, assistant_id, 1, %(body)s::text FROM created
"""
_LOCK = f"SELECT version FROM swarm_assistants WHERE {_THIS} FOR UPDATE"
_ADD_VERSION = """
INSERT INTO swarm_assistant_versions (tenant, assistant_id, version, body)
VALUES (%(tenant)s, %(id)s, %(version)s, %(body)s)
"""
_USE_VERSION = f"""
UPDATE swarm_assistants SET version = %(version)s, updated_at = now()
WHERE {_THIS} AND EXISTS (SELECT 1 FROM swarm_assistant_versions WHERE {_THIS} AND version = %(version)s)
"""
_DELETE = f"""
WITH crons AS (DELETE FROM swarm_crons WHERE {_THIS} RETURNING 1) DELETE FROM swarm_assistants WHERE {_THIS}
"""


class Assistant(NamedTuple):
    assistant_id: UUID
    owner: UUID | None  # a graph's own has none
    version: int
    body: Json  # graph_id, name, description, config, context and metadata
    created_at: datetime = _ALWAYS
    updated_at: datetime = _ALWAYS

    @property
    def graph(self) -> str:
        return str(self.body["graph_id"])

    def shown(self) -> Json:
        return {name: value for name, value in self._asdict().items() if name not in ("owner", "body")} | self.body


def id_of_graph(graph: str) -> UUID:
    return uuid5(_GRAPHS, graph)


def _encoded(body: Json) -> str:
    """As a reply is: one that could not be shown would break the whole tenant's searches."""
    return to_json(body).decode()


class Assistants:
    """A tenant's users all see and use them. Only its owner, or an operator, changes one."""

    def __init__(self, who: Caller) -> None:
        self._who = who

    async def get(self, name_or_id: str) -> Assistant:
        graphs = self._who.services.graphs
        if name_or_id in graphs:
            return self._of_graph(name_or_id)
        try:
            assistant_id = UUID(name_or_id)
        except ValueError:
            raise NotFound(f"There is no graph {name_or_id!r}. This server has: {', '.join(graphs)}.") from None
        for graph in graphs:
            if id_of_graph(graph) == assistant_id:
                return self._of_graph(graph)
        for found in await self._saved(f"{_CURRENT} AND assistant_id = %(id)s", assistant_id):
            return found
        raise NotFound(f"There is no assistant {assistant_id}.")

    async def all(self) -> list[Assistant]:
        return [*map(self._of_graph, self._who.services.graphs), *await self._saved(_CURRENT, None)]

    async def create(self, assistant_id: UUID, body: Json, *, may_exist: bool) -> Assistant:
        who = self._who
        who.user.require("ask")
        who.services.graph(body["graph_id"])
        if (await who.db.fetch(_COUNT, who.user.params))[0][0] >= MAX_ASSISTANTS:
            raise TooMany(f"A tenant may have {MAX_ASSISTANTS:,} assistants.")
        is_a_graphs = assistant_id in map(id_of_graph, who.services.graphs)
        is_new = not is_a_graphs and await who.db.execute(_CREATE, self._params(assistant_id, body=_encoded(body)))
        found = await self.get(str(assistant_id))
        if is_new or may_exist or (who.idempotency_key and (found.owner, found.body) == (who.user.user_id, body)):
            return found
        raise Conflict(f"Assistant {assistant_id} already exists.")

    async def update(self, name_or_id: str, changes: Json) -> Assistant:
        db, assistant = self._who.db, await self._for_change(name_or_id)
        self._who.services.graph(changes.get("graph_id", assistant.graph))
        this = self._params(assistant.assistant_id)

        async def work(connection: Connection) -> None:
            for (current,) in await db.rows(connection, _LOCK, this):
                bodies = {version: body for version, body, _ in await db.rows(connection, _VERSIONS, this)}
                old = json.loads(bodies[current])
                new = old | changes | {"metadata": old["metadata"] | changes.get("metadata", {})}
                if new != old:  # so a try whose reply was lost adds no second version
                    for statement in (_ADD_VERSION, _USE_VERSION):
                        version = {"version": max(bodies) + 1, "body": _encoded(new)}
                        await connection.execute(db.sql(statement), this | version)

        await db.transact(work)
        return await self.get(name_or_id)

    async def versions(self, name_or_id: str) -> list[Assistant]:
        assistant = await self.get(name_or_id)
        return [
            assistant._replace(version=version, body=json.loads(body), created_at=at, updated_at=at)
            for version, body, at in await self._who.db.fetch(_VERSIONS, self._params(assistant.assistant_id))
        ] or [assistant]

    async def use_version(self, name_or_id: str, version: int) -> Assistant:
        assistant = await self._for_change(name_or_id)
        if not await self._who.db.execute(_USE_VERSION, self._params(assistant.assistant_id, version=version)):
            raise NotFound(f"Assistant {name_or_id} has no version {version}.")
        return await self.get(name_or_id)

    async def delete(self, name_or_id: str) -> None:
        await self._who.db.execute(_DELETE, self._params((await self._for_change(name_or_id)).assistant_id))

    async def _for_change(self, name_or_id: str) -> Assistant:
        assistant = await self.get(name_or_id)
        if assistant.owner is None:
            raise Conflict(f"The assistant of the graph {assistant.graph!r} cannot be changed. Create one of your own.")
        self._who.user.require_control(assistant.owner, f"Assistant {name_or_id}")
        return assistant

    def _of_graph(self, graph: str) -> Assistant:
        body: Json = {"graph_id": graph, "name": graph, "description": self._who.services.descriptions.get(graph)}
        defaults = {"config": {}, "context": {}, "metadata": {"created_by": "system"}}
        return Assistant(id_of_graph(graph), None, 1, body | defaults)

    async def _saved(self, query: str, assistant_id: UUID | None) -> list[Assistant]:
        rows = await self._who.db.fetch(query, self._params(assistant_id))
        return [Assistant(id, owner, version, json.loads(body), *times) for id, owner, version, body, *times in rows]

    def _params(self, assistant_id: UUID | None, **more: Any) -> dict[str, object]:
        return self._who.user.params | {"id": assistant_id, **more}
