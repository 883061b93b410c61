"""What the agents tell each other."""

import operator
from typing import Annotated, Any, Literal, TypedDict

from pydantic import BaseModel

from swarm.analyst.language.clauses import Need
from swarm.analyst.plan import Plan


class Part(BaseModel):
    text: str
    need: Need


class Finding(BaseModel):
    """The answer to one part of the question, or why there is none."""

    question: str
    table: str | None = None
    plan: Plan | None = None
    sql: str | None = None
    columns: list[str] = []
    rows: list[list[Any]] = []
    truncated: bool = False
    problem: str | None = None
    notes: list[str] = []
    doubts: list[str] = []
    meaning: str = ""  # the same for two questions that ask for the same

    @property
    def has_figures(self) -> bool:
        return any(cell is not None for row in self.rows for cell in row)


class Passage(BaseModel):
    source: str
    heading: str
    text: str
    only_table: str | None = None


class Question(TypedDict, total=False):
    question: str
    # What to do with a remembered answer: pause and ask, take it, or work the answer out again.
    memory: Literal["ask", "reuse", "refresh"]


class Outcome(TypedDict, total=False):
    answer: dict[str, Any]
    progress: Annotated[list[str], operator.add]


class State(Question, Outcome, total=False):
    offer: dict[str, Any] | None
    parts: list[Part]
    status: dict[str, Any] | None
    slow_queries: dict[str, Any] | None
    waiting_since: float | None
    failure: str | None
    findings: list[Finding]
    passages: list[Passage]
    draft: str | None
    objections: list[str]
    rejections: int
    is_draft_the_models: bool


def asked(parts: list[Part], need: Need) -> list[str]:
    return [part.text for part in parts if part.need == need]
