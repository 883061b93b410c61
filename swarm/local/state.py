"""What a local stack remembers between commands. The file holds secrets, so only its owner can read it."""

import os
import secrets
import socket
import tempfile
from functools import partial
from pathlib import Path
from typing import Self

from pydantic import BaseModel, Field

from swarm.db.users import new_token
from swarm.settings import home

_secret = partial(secrets.token_urlsafe, 32)


class Started(BaseModel):
    pid: int
    started_at: float  # tells our process from a later one with the same pid
    recipe: str  # a digest of its command and variables, to notice when they change


class State(BaseModel):
    id: str = Field(default_factory=partial(secrets.token_hex, 6))
    engine: str = "postgres"
    nodes: int = 1
    workers: int = 2
    config: Path | None = None
    own_database_url: str | None = None  # the user's, in place of one that we run
    admin_url: str | None = None
    with_model: bool = True
    model: str | None = None
    login: str | None = None
    ports: dict[str, int] = {}
    processes: dict[str, Started] = {}

    admin_password: str = Field(default_factory=_secret)
    service_password: str = Field(default_factory=_secret)
    user_password: str = Field(default_factory=_secret)
    secret_key: str = Field(default_factory=_secret)
    token: str = Field(default_factory=new_token)

    @staticmethod
    def file() -> Path:
        return home() / "stack.json"

    @classmethod
    def read(cls) -> Self | None:
        return cls.model_validate_json(cls.file().read_bytes()) if cls.file().exists() else None

    def save(self) -> None:
        write_private(self.file(), self.model_dump_json(indent=2))

    @property
    def service_login(self) -> str:
        return f"swarm_service_{self.id}"

    def port(self, name: str) -> int:
        """Free when it is first asked for, and the same from then on."""
        while name not in self.ports:
            port = 20_000 + secrets.randbelow(10_000)  # below the range that outgoing connections take
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", port)) and port not in self.ports.values():
                    self.ports[name] = port
        return self.ports[name]


def write_private(path: Path, text: str) -> None:
    descriptor, draft = tempfile.mkstemp(dir=path.parent)
    with os.fdopen(descriptor, "w") as file:
        file.write(text)
    Path(draft).replace(path)
