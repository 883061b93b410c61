"""Who is asking: a user with a token, or a run that acts for one."""

import hashlib
import secrets
from typing import NamedTuple
from uuid import UUID

from swarm.db.database import Database
from swarm.db.sealing import Seal
from swarm.db.urls import with_login
from swarm.errors import Unauthorized

RUN_CREDENTIAL_PREFIX = "run_"
RUN_CREDENTIAL_SECONDS = 900

_USER = """
SELECT u.user_id, u.tenant, u.name, u.login, u.sealed_password, t.data_schema
FROM swarm_users AS u JOIN swarm_tenants AS t ON t.tenant = u.tenant
"""
_BY_TOKEN = f"{_USER} JOIN swarm_tokens AS k ON k.user_id = u.user_id WHERE k.token_hash = %s"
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


async def user_of_token(db: Database, token: str) -> User:
    if rows := await db.fetch(_BY_TOKEN, [token_hash(token)]):
        return User(*rows[0])
    raise Unauthorized("The token is not known to this database. Check SWARM_TOKEN.")


async def user_of_run_credential(db: Database, secret_key: str, credential: str) -> User:
    sealed = credential.removeprefix(RUN_CREDENTIAL_PREFIX)
    run_id, attempt = Seal(secret_key, "run credential").open(sealed, RUN_CREDENTIAL_SECONDS).split()
    if rows := await db.fetch(_BY_RUN, [UUID(run_id), int(attempt)]):
        return User(*rows[0])
    raise Unauthorized("The attempt that this credential was made for has ended.")
