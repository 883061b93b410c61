"""Assistants, and the shapes of their graphs."""

import contextlib
import warnings
from typing import Annotated, Any, Literal
from uuid import UUID

from fastapi import Response
from pydantic import Field, TypeAdapter

from swarm.errors import BadInput
from swarm.server.assistants import Assistants
from swarm.server.requests import Body, Config, Json, Limit, Offset, Page, contains
from swarm.server.routing import Who, guarded_router, no_content, reply, selected

router = guarded_router("assistants")


class Changes(Body):
    graph_id: str | None = None
    name: str = "Untitled"
    description: str | None = None
    config: Config = Config()
    context: Json = {}
    metadata: Json = {}


class Creation(Changes):
    graph_id: str
    assistant_id: UUID | None = None
    if_exists: Literal["raise", "do_nothing"] = "raise"


class Filter(Body):
    graph_id: str | None = None
    name: str = ""
    metadata: Json = {}


class Search(Filter, Page):
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"


class Versions(Body):
    metadata: Json = {}
    limit: Limit = 10
    offset: Offset = 0


class Latest(Body):
    version: Annotated[int, Field(ge=1, lt=2**31)]


async def _matching(who: Who, asked: Filter) -> list[Json]:
    wanted = asked.model_dump(include={"graph_id", "metadata"}, exclude_none=True)
    shown = [assistant.shown() for assistant in await Assistants(who).all()]
    return [each for each in shown if contains(each, wanted) and asked.name.casefold() in each["name"].casefold()]


@router.post("/assistants")
async def create_assistant(who: Who, body: Creation) -> Response:
    saved = body.model_dump(include=set(Changes.model_fields)) | {"config": body.config.model_dump(exclude_unset=True)}
    assistant_id = body.assistant_id or who.new_id()
    return reply((await Assistants(who).create(assistant_id, saved, may_exist=body.if_exists == "do_nothing")).shown())


@router.post("/assistants/search")
async def search_assistants(who: Who, body: Search) -> Response:
    found, next_offset = await _matching(who, body), body.offset + body.limit
    more = {"X-Pagination-Next": str(next_offset)} if next_offset < len(found) else {}
    return reply([selected(each, body.select) for each in body.of(found, body.sort_by)], headers=more)


@router.post("/assistants/count")
async def count_assistants(who: Who, body: Filter) -> Response:
    return reply(len(await _matching(who, body)))


@router.get("/assistants/{assistant_id}")
async def get_assistant(who: Who, assistant_id: str) -> Response:
    return reply((await Assistants(who).get(assistant_id)).shown())


@router.patch("/assistants/{assistant_id}")
async def update_assistant(who: Who, assistant_id: str, body: Changes) -> Response:
    return reply((await Assistants(who).update(assistant_id, body.model_dump(exclude_unset=True))).shown())


@router.delete("/assistants/{assistant_id}")
async def delete_assistant(who: Who, assistant_id: str, delete_threads: bool = False) -> Response:
    if delete_threads:
        raise BadInput("'delete_threads' is not supported. Search the threads by assistant_id, and delete each.")
    await Assistants(who).delete(assistant_id)
    return no_content()


@router.post("/assistants/{assistant_id}/versions")
async def list_versions(who: Who, assistant_id: str, body: Versions) -> Response:
    versions = [each.shown() for each in await Assistants(who).versions(assistant_id)]
    return reply([each for each in versions if contains(each["metadata"], body.metadata)][body.offset :][: body.limit])


@router.post("/assistants/{assistant_id}/latest")
async def set_latest_version(who: Who, assistant_id: str, body: Latest) -> Response:
    return reply((await Assistants(who).use_version(assistant_id, body.version)).shown())


@router.get("/assistants/{assistant_id}/graph")
async def get_graph(who: Who, assistant_id: str, xray: bool | int = False) -> Response:
    graph = who.services.graph((await Assistants(who).get(assistant_id)).graph)
    return reply((await graph.aget_graph(xray=xray)).to_json())


@router.get("/assistants/{assistant_id}/schemas")
async def get_schemas(who: Who, assistant_id: str) -> Response:
    name = (await Assistants(who).get(assistant_id)).graph
    return reply(_schemas(name, who.services.graph(name)))


@router.get("/assistants/{assistant_id}/subgraphs")
@router.get("/assistants/{assistant_id}/subgraphs/{namespace}")
async def get_subgraphs(who: Who, assistant_id: str, namespace: str | None = None, recurse: bool = False) -> Response:
    name = (await Assistants(who).get(assistant_id)).graph
    subgraphs = who.services.graph(name).get_subgraphs(namespace=namespace, recurse=recurse)
    return reply({ns: _schemas(name, subgraph) for ns, subgraph in subgraphs})


def _schemas(name: str, graph: Any) -> Json:
    builder = getattr(graph, "builder", None)  # an @entrypoint has none
    types = {part: getattr(builder, part, None) for part in ("input_schema", "output_schema", "state_schema")}
    types["context_schema"] = types["config_schema"] = getattr(graph, "context_schema", None)
    return {"graph_id": name} | {part: kind and _json_schema(kind) for part, kind in types.items()}


def _json_schema(kind: Any) -> Json | None:
    """None where a type has none."""
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        return TypeAdapter(kind).json_schema()
    return None
