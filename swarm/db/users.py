"""Who is asking: a user with a token, or a run that acts for one."""

import hashlib
import secrets
from typing import NamedTuple
from uuid import UUID, uuid4, uuid5

from swarm.db.database import Database
from swarm.db.sealing import Seal
from swarm.db.urls import with_login
from swarm.errors import Forbidden, NotFound, Unauthorized

RUN_CREDENTIAL_PREFIX = "run_"
RUN_CREDENTIAL_SECONDS = 900

ROLES = ("ask", "approve", "operate")

COLUMNS = "u.user_id, u.tenant, u.name, u.login, u.sealed_password, t.data_schema, u.roles"
USERS = "FROM swarm_users AS u JOIN swarm_tenants AS t ON t.tenant = u.tenant"
_USER = f"SELECT {COLUMNS} {USERS}"
_BY_TOKEN = f"{_USER} JOIN swarm_tokens AS k ON k.user_id = u.user_id WHERE k.token_hash = %(hash)s LIMIT 1"
_BY_RUN = f"""
{_USER} JOIN swarm_runs AS r ON r.user_id = u.user_id
WHERE r.run_id = %s AND r.attempt = %s AND r.status = 'running'
"""


class User(NamedTuple):
    user_id: UUID
    tenant: str
    name: str
    login: str
    sealed_password: str
    data_schema: str
    roles: list[str]

    @property
    def params(self) -> dict[str, object]:
        """For the queries that decide what this user may see."""
        roles = {"operates": "operate" in self.roles, "approves": "approve" in self.roles}
        return {"tenant": self.tenant, "user": self.user_id, **roles}

    def require(self, *any_of: str) -> None:
        if not set(any_of) & set(self.roles):
            raise Forbidden(f"This needs the role {' or '.join(any_of)}, which {self.name} does not have.")

    def require_control(self, owner: UUID, what: str) -> None:
        if owner != self.user_id and "operate" not in self.roles:
            raise Forbidden(f"{what} is someone else's. Changing it needs the role operate.")
        self.require("ask", "operate")

    def keyed_id(self, idempotency_key: str | None) -> UUID:
        """The id of something new: the same for each of this user's requests with the same key."""
        return uuid4() if idempotency_key is None else uuid5(self.user_id, ascii(idempotency_key))

    def database_url(self, service_url: str, secret_key: str) -> str:
        """The user's own low-privilege login."""
        return with_login(service_url, self.login, password_seal(secret_key).open(self.sealed_password))


def password_seal(secret_key: str) -> Seal:
    return Seal(secret_key, "stored password")


def new_token() -> str:
    return f"swt_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    # A token is 256 random bits, so a slow hash would add nothing.
    return hashlib.sha256(token.encode()).hexdigest()


def run_credential(secret_key: str, run_id: UUID, attempt: int) -> str:
    """Stands for the run's user, for a few minutes and only while this attempt lasts."""
    return RUN_CREDENTIAL_PREFIX + Seal(secret_key, "run credential").seal(f"{run_id} {attempt}")


async def holder_of(db: Database, token: str) -> User | None:
    rows = await db.look_up(_BY_TOKEN, {"hash": token_hash(token)})
    return User(*rows[0]) if rows else None


async def user_of_token(db: Database, token: str) -> User:
    if user := await holder_of(db, token):
        return user
    raise Unauthorized("The token is not known to this database. Check SWARM_TOKEN.")


async def user_of_id(db: Database, user_id: UUID) -> User:
    for row in await db.look_up(f"{_USER} WHERE u.user_id = %(user)s::uuid LIMIT 1", {"user": user_id}):
        return User(*row)
    raise NotFound("The user has been removed.")


async def user_named(db: Database, tenant: str, name: str) -> User:
    for row in await db.fetch(f"{_USER} WHERE u.tenant = %s AND u.name = %s", [tenant, name]):
        return User(*row)
    raise NotFound(f"There is no user {name!r} in the tenant {tenant!r}. See `swarm user list`.")


async def all_users(db: Database) -> list[User]:
    return [User(*row) for row in await db.fetch(f"{_USER} ORDER BY u.tenant, u.name")]


async def user_of_run_credential(db: Database, secret_key: str, credential: str) -> User:
    sealed = credential.removeprefix(RUN_CREDENTIAL_PREFIX)
    run_id, attempt = Seal(secret_key, "run credential").open(sealed, RUN_CREDENTIAL_SECONDS).split()
    if rows := await db.fetch(_BY_RUN, [UUID(run_id), int(attempt)]):
        return User(*rows[0])
    raise Unauthorized("The attempt that this credential was made for has ended.")
