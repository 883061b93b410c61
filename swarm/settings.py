"""`SWARM_*` variables. What the environment leaves unset comes from the local stack, if there is one."""

import os
from fnmatch import fnmatchcase
from functools import cached_property
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict, SettingsError

from swarm.errors import BadInput

DEFAULT_TENANT = "default"


def home() -> Path:
    return Path(os.environ.get("SWARM_HOME") or "~/.swarm").expanduser().resolve()


def stack_settings_file() -> Path:
    return home() / "settings.env"


class Price(BaseModel, extra="forbid"):
    """Of a million tokens."""

    input: float = Field(ge=0)
    output: float = Field(ge=0)


class Budget(BaseModel, extra="forbid"):
    tokens: int | None = Field(None, gt=0)
    money: float | None = Field(None, gt=0)
    seconds: float | None = Field(None, gt=0)
    steps: int | None = Field(None, gt=0)

    @cached_property
    def limits(self) -> dict[str, float]:
        return self.model_dump(exclude_none=True)

    def tightened(self, other: Budget) -> Budget:
        both = [self.limits, other.limits]
        return Budget.model_validate(
            {name: min(each[name] for each in both if name in each) for name in both[0] | both[1]}
        )


class Targets(BaseModel, extra="forbid"):
    """For each agent."""

    p95_seconds: float | None = Field(None, gt=0)
    saturation: float | None = Field(None, gt=0)
    spend_share: float | None = Field(None, gt=0, le=1)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="SWARM_", env_ignore_empty=True, extra="ignore")

    database_url: str | None = Field(None, repr=False)
    admin_url: str | None = Field(None, repr=False)
    database_schema: str = "public"
    prepared_statements: bool = True
    secret_key: str | None = Field(None, repr=False, min_length=32)
    token: str | None = Field(None, repr=False)

    lease_seconds: float | None = Field(None, ge=1)
    drain_seconds: float = Field(25, ge=0)
    slots: int = Field(5000, ge=1)
    threads: int = Field(256, ge=1)

    url: str | None = None
    max_queued: int = Field(100_000, ge=1)

    mcp_url: str | None = None
    query_rows: int = Field(1000, ge=1)
    query_seconds: float = Field(30, gt=0)
    user_connections: int = Field(32, ge=1)
    cockroach_http_urls: str = ""
    cockroach_ca_file: Path | None = None

    model: str | None = None
    ollama_host: str | None = Field(None, validation_alias="OLLAMA_HOST")
    model_context: int = Field(8192, ge=2048)
    model_concurrency: int = Field(4, ge=1)
    model_seconds: float = Field(180, gt=0)
    model_reads_unknown_words: bool | None = None
    memory_threshold: float = Field(0.70, ge=0, le=1)
    health_wait_seconds: float = Field(60, ge=0)
    web_search: Literal["ddgs", "searxng", "tavily"] | None = None
    web_search_url: str | None = None
    web_search_key: str | None = Field(None, repr=False)
    web_search_seconds: float = Field(20, gt=0)

    prices: dict[str, Price] = {}
    local_cost_per_hour: float = Field(0.5, ge=0)
    run_budget: Budget = Budget()
    user_budget: Budget = Budget()
    targets: Targets = Targets()

    @classmethod
    def load(cls, *, with_stack: bool = True) -> Settings:
        try:
            return cls(_env_file=stack_settings_file() if with_stack else None)
        except SettingsError as error:
            raise BadInput(f"A SWARM_ variable is not valid JSON: {error}.") from None
        except ValidationError as error:
            fault = error.errors()[0]
            raise BadInput(
                ": ".join([f"SWARM_{fault['loc'][0]}".upper(), *map(str, fault["loc"][1:]), fault["msg"]]) + "."
            ) from None

    def overridden(self, **given: str | None) -> Settings:
        return self.model_copy(update={name: value for name, value in given.items() if value})

    def price_of(self, model: str) -> Price | None:
        """By its exact name, or else by the longest pattern that fits, such as `gpt-5*`."""
        fitting = [pattern for pattern in self.prices if fnmatchcase(model, pattern)]
        return self.prices.get(model) or (self.prices[max(fitting, key=len)] if fitting else None)

    def require(self, name: str) -> str:
        value: str | None = getattr(self, name)
        if not value:
            raise BadInput(f"SWARM_{name.upper()} is not set. Set it, or start a local stack: `swarm up`.")
        return value
