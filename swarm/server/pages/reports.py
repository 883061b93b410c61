"""A report's chart, the evidence behind its numbers, its exports, and forgetting it."""

import asyncio
import re
from typing import Annotated, Any
from uuid import UUID

from fastapi import Form, Request, Response

from swarm.analyst.conversations import answer_of
from swarm.analyst.export import files
from swarm.analyst.memory import store
from swarm.errors import NotFound
from swarm.server.pages.guard import page_router
from swarm.server.pages.rendering import go_to, link, page
from swarm.server.routing import Who

router = page_router()

# A chart is served as an image of its own, so nothing in it can run or fetch. This suits it to a dark page.
_DARK = """<style>svg { background: none !important } svg > rect { fill: none }
@media (prefers-color-scheme: dark) { text { fill: #a3adb4 } .role-axis line { stroke: #2c353b } }</style>"""
_IMAGE_POLICY = "default-src 'none'; style-src 'unsafe-inline'; sandbox"


@router.get("/reports/{run_id}/chart")
async def chart(who: Who, run_id: UUID, place: int = 0, narrow: bool = False) -> Response:
    _, answer = await answer_of(who.runs, run_id)
    found = _at(answer["charts"], place, "chart")
    svg = await asyncio.to_thread(_for_a_phone, found["spec"]) if narrow else found["svg"]
    svg = svg.removesuffix("</svg>") + f"{_DARK}</svg>"
    return Response(svg, media_type="image/svg+xml", headers={"Content-Security-Policy": _IMAGE_POLICY})


@router.get("/reports/{run_id}/evidence")
async def evidence(
    request: Request, who: Who, run_id: UUID, query: int = 0, row: int = 0, column: str = ""
) -> Response:
    _, answer = await answer_of(who.runs, run_id)
    found = _at(answer["queries"], query, "query")
    cells = list(zip(found["columns"], _at(found["rows"], row, "row"), strict=True))
    return page(request, "evidence", query=found, cells=cells, row=row, column=column)


@router.get("/reports/{run_id}/pdf")
async def pdf(who: Who, run_id: UUID) -> Response:
    run, answer = await answer_of(who.runs, run_id)
    return _download(answer, "pdf", "application/pdf", await asyncio.to_thread(files.as_pdf, answer, run.created_at))


@router.get("/reports/{run_id}/markdown")
async def markdown(who: Who, run_id: UUID) -> Response:
    _, answer = await answer_of(who.runs, run_id)
    return _download(answer, "md", "text/markdown", answer["report"].encode(errors="replace"))


@router.get("/reports/{run_id}/csv")
async def csv(who: Who, run_id: UUID, query: int = 0) -> Response:
    _, answer = await answer_of(who.runs, run_id)
    return _download(answer, "csv", "text/csv", files.as_csv(_at(answer["queries"], query, "query")))


@router.post("/reports/{run_id}/forget")
async def forget(request: Request, who: Who, run_id: UUID, thread: Annotated[str, Form()] = "") -> Response:
    await store.forget(who.db, store.Reader.of(who.user), run_id)
    return go_to(request, link("ask", thread=thread))


def _for_a_phone(spec: dict[str, Any]) -> str:
    """Drawn again, since shrinking it would shrink its text too."""
    from swarm.analyst.reporting.chart import svg

    config = spec["config"] | {"axisY": {"labelLimit": 120}, "legend": spec["config"]["legend"] | {"columns": 2}}
    return svg(spec | {"width": 330, "autosize": {"type": "fit-x", "contains": "padding"}, "config": config})


def _at(items: list[Any], place: int, what: str) -> Any:
    if not 0 <= place < len(items):
        raise NotFound(f"The report has no such {what}.")
    return items[place]


def _download(answer: dict[str, Any], suffix: str, media_type: str, content: bytes) -> Response:
    name = "-".join(re.findall(r"[a-z0-9]+", answer["question"].lower())[:8])[:80] or "report"
    return Response(content, 200, {"Content-Disposition": f'attachment; filename="{name}.{suffix}"'}, media_type)
