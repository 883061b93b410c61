"""Reads langgraph.json. It imports none of the project's code, and not LangGraph."""

import os
import sys
from pathlib import Path
from typing import Any, Literal

from dotenv import load_dotenv
from pydantic import BaseModel, ConfigDict, ValidationError

from swarm.errors import BadInput

# Ignoring any of these would drop something that the project counts on, such as its authentication.
_UNSUPPORTED = ("auth", "encryption", "http", "webhooks")


class _Serde(BaseModel, extra="forbid"):
    allowed_msgpack_modules: list[tuple[str, ...]] | None = None
    allowed_json_modules: list[tuple[str, ...]] | None = None
    pickle_fallback: Literal[False] = False


class _Checkpointer(BaseModel, extra="forbid"):
    serde: _Serde = _Serde()


class _Store(BaseModel, extra="forbid"):
    index: dict[str, Any] | None = None
    ttl: dict[str, Any] | None = None


class _Described(BaseModel):
    path: str
    description: str | None = None


class Project(BaseModel):
    model_config = ConfigDict(extra="allow")

    folder: Path = Path()
    graphs: dict[str, str | _Described]
    dependencies: list[str] = []
    env: str | dict[str, Any] = {}
    checkpointer: _Checkpointer = _Checkpointer()
    store: _Store = _Store()

    @classmethod
    def read(cls, path: Path) -> Project:
        try:
            project = cls.model_validate_json(path.read_text(encoding="utf-8-sig", errors="replace"))
        except OSError as error:
            raise BadInput(f"Cannot read {path}: {error.strerror}.") from None
        except ValidationError as error:
            fault = error.errors()[0]
            place = ".".join(map(str, fault["loc"]))
            reason = "not supported" if fault["type"] == "extra_forbidden" else fault["msg"]
            raise BadInput(": ".join(filter(None, [str(path), place, reason])) + ".") from None
        for key in _UNSUPPORTED:
            if (project.model_extra or {}).get(key):
                raise BadInput(f"{path}: {key!r} is not supported, and it would not be safe to ignore it.")
        project.folder = path.resolve().parent
        return project

    @property
    def targets(self) -> dict[str, str]:
        return {name: graph if isinstance(graph, str) else graph.path for name, graph in self.graphs.items()}

    @property
    def descriptions(self) -> dict[str, str | None]:
        return {name: graph.description for name, graph in self.graphs.items() if not isinstance(graph, str)}

    def activate(self) -> None:
        """Put the project's variables in the environment, and its folders on the import path."""
        if isinstance(self.env, str):
            load_dotenv(self.folder / self.env)
        else:
            for name, value in self.env.items():
                os.environ.setdefault(name, str(value))
        for dependency in [".", *self.dependencies]:
            folder = (self.folder / dependency).resolve()
            sys.path[:0] = [str(root) for root in (folder, folder / "src") if root.is_dir()]
