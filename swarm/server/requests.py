"""The bodies that more than one route takes. A field that is not listed is refused by name."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_validator

from swarm.runtime.admission import MAX_PRIORITY, MAX_SECONDS
from swarm.runtime.enqueuing import Strategy
from swarm.settings import Budget

MAX_PAGE = 1000
STREAM_MODES = ("values", "updates", "messages", "messages-tuple", "custom", "tasks", "checkpoints", "debug", "tools")

Json = dict[str, Any]
Limit = Annotated[int, Field(ge=1, le=MAX_PAGE)]
Offset = Annotated[int, Field(ge=0, lt=2**31)]
Nodes = Literal["*"] | list[str]


def _known_modes(modes: list[str]) -> list[str]:
    for mode in modes:
        if mode not in STREAM_MODES:
            raise ValueError(f"{mode!r} is not supported. Choose from {', '.join(STREAM_MODES)}")
    return modes


Modes = Annotated[
    list[str], BeforeValidator(lambda given: [given] if isinstance(given, str) else given), AfterValidator(_known_modes)
]


class Body(BaseModel, extra="forbid"):
    @model_validator(mode="before")
    @classmethod
    def _without_nulls(cls, given: Any) -> Any:
        """Clients send null for what they leave out."""
        return {name: value for name, value in given.items() if value is not None} if isinstance(given, dict) else given


class Page(Body):
    limit: Limit = 10
    offset: Offset = 0
    sort_order: Literal["asc", "desc"] = "desc"
    select: list[str] | None = None

    def of(self, items: list[Json], sort_by: str) -> list[Json]:
        ordered = sorted(
            items, key=lambda item: (item[sort_by] is None, item[sort_by]), reverse=self.sort_order == "desc"
        )
        return ordered[self.offset : self.offset + self.limit]


class Checkpoint(Body):
    thread_id: str | None = None
    checkpoint_ns: str = ""
    checkpoint_id: str | None = None
    checkpoint_map: dict[str, str] | None = None

    @property
    def address(self) -> Json:
        return self.model_dump(exclude={"thread_id"}, exclude_defaults=True)


class AtCheckpoint(Body):
    checkpoint: Checkpoint = Checkpoint()
    checkpoint_id: str | None = None

    @property
    def address(self) -> Json:
        return self.checkpoint.address | ({"checkpoint_id": self.checkpoint_id} if self.checkpoint_id else {})


class Config(Body):
    tags: list[str] = []
    metadata: Json = {}
    configurable: Json = {}
    recursion_limit: Annotated[int, Field(ge=1)] | None = None
    max_concurrency: Annotated[int, Field(ge=1)] | None = None
    run_name: str | None = None


class Send(Body):
    node: str
    input: Any = None


class Command(Body):
    resume: Any = None
    update: Json | list[tuple[str, Any]] | None = None
    goto: str | Send | list[str | Send] = []


class RunOptions(Body):
    """What a run and a cron have in common."""

    assistant_id: str
    input: Any = None
    metadata: Json = {}
    config: Config = Config()
    context: Json = {}
    interrupt_before: Nodes | None = None
    interrupt_after: Nodes | None = None
    multitask_strategy: Strategy = "enqueue"
    stream_mode: Modes | None = None
    stream_subgraphs: bool = False
    # Every stream can be resumed, and every step is stored before the next begins.
    stream_resumable: bool = True
    durability: Literal["sync", "async", "exit"] = "sync"
    checkpoint_during: bool = True
    # Beyond LangGraph's protocol:
    priority: Annotated[int, Field(ge=-MAX_PRIORITY, le=MAX_PRIORITY)] = 0
    retries: int = 0
    timeout: float | None = None
    budget: Budget | None = None


class RunRequest(RunOptions, AtCheckpoint):
    command: Command | None = None
    if_not_exists: Literal["create", "reject"] = "reject"
    after_seconds: Annotated[float, Field(ge=0, lt=MAX_SECONDS)] = 0
    on_disconnect: Literal["cancel", "continue"] = "continue"
    on_completion: Literal["delete", "keep"] | None = None
    strict_resume: bool = True  # it always is

    @model_validator(mode="after")
    def _input_or_command(self) -> Self:
        if self.command and not self.command.model_dump(exclude_defaults=True):
            raise ValueError("A command needs a resume, an update or a goto")
        if self.command and self.input not in (None, {}):
            raise ValueError("Give either an input or a command")
        return self


def contains(value: Any, wanted: Any) -> bool:
    """As jsonb's @> does."""
    if isinstance(wanted, dict):
        return isinstance(value, dict) and all(key in value and contains(value[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(value, list) and all(any(contains(item, each) for item in value) for each in wanted)
    return bool(value == wanted)
