"""Who is calling, and the connections under that user's own login."""

import logging
from dataclasses import dataclass
from uuid import UUID

import sqlalchemy
from mcp.server.auth.provider import AccessToken

from swarm.db import users
from swarm.db.database import Database
from swarm.db.engines import sqlalchemy_engine
from swarm.errors import Unauthorized
from swarm.settings import Settings

log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5  # someone is waiting, and would rather hear that the database is away


@dataclass
class Caller:
    user: users.User
    db: Database
    reflection: sqlalchemy.Engine


class UserToken(AccessToken):
    user: users.User


class Callers:
    def __init__(self, settings: Settings) -> None:
        self.service = Database.from_settings(settings, size=4, patience=PATIENCE_SECONDS)
        self._settings = settings
        self._secret_key = settings.require("secret_key")
        self._callers: dict[UUID, Caller] = {}

    async def authenticate(self, token: str) -> users.User:
        if token.startswith(users.RUN_CREDENTIAL_PREFIX):
            return await users.user_of_run_credential(self.service, self._secret_key, token)
        return await users.user_of_token(self.service, token)

    async def verify_token(self, token: str) -> UserToken | None:
        """The SDK's hook for HTTP."""
        try:
            user = await self.authenticate(token)
        except Unauthorized as error:
            log.info("Refused a call: %s", error)
            return None
        return UserToken(token=token, client_id=str(user.user_id), scopes=[], user=user)

    async def connect(self, user: users.User) -> Caller:
        url = user.database_url(self.service.url, self._secret_key)
        old = self._callers.get(user.user_id)
        if old and old.db.url == url:
            return old
        db = Database(
            url,
            size=8,
            prepare=self._settings.prepared_statements,
            patience=PATIENCE_SECONDS,
            reply_seconds=self._settings.query_seconds + 10,
        )
        engine = sqlalchemy_engine(url, self.service, pool_size=1, max_overflow=3, pool_pre_ping=True)
        caller = self._callers[user.user_id] = Caller(user, db, engine)
        if old:
            await _close(old)
        return caller

    async def aclose(self) -> None:
        for caller in self._callers.values():
            await _close(caller)
        await self.service.close()


async def _close(caller: Caller) -> None:
    await caller.db.close()
    caller.reflection.dispose()
