"""Logins, grants and users. Besides migrations, only this needs an admin login."""

import contextlib
from uuid import uuid4

import psycopg
from psycopg import sql

from swarm.db.database import Connection, Database
from swarm.db.engines import engine_of
from swarm.db.users import password_seal, token_hash
from swarm.errors import SwarmError, first_line

_OUR_TABLES = r"SELECT tablename FROM pg_tables WHERE schemaname = %s AND tablename LIKE 'swarm\_%%'"
_ADD_TENANT = "INSERT INTO swarm_tenants (tenant, data_schema) VALUES (%s, %s) ON CONFLICT (tenant) DO NOTHING"
_PUT_USER = """
INSERT INTO swarm_users (user_id, tenant, name, login, sealed_password) VALUES (%s, %s, %s, %s, %s)
ON CONFLICT (tenant, name) DO UPDATE SET sealed_password = excluded.sealed_password
RETURNING user_id, login
"""
_ADD_TOKEN = """
INSERT INTO swarm_tokens (token_hash, tenant, user_id) VALUES (%s, %s, %s) ON CONFLICT (token_hash) DO NOTHING
"""


async def put_login(db: Database, login: str, password: str) -> None:
    """Create a login that has no privileges, or set its password."""

    async def work(connection: Connection) -> None:
        exists = await (await connection.execute("SELECT 1 FROM pg_roles WHERE rolname = %s", [login])).fetchone()
        # Hashed here, so that the password reaches no server log.
        verifier = connection.pgconn.encrypt_password(password.encode(), login.encode(), b"scram-sha-256")
        statement = sql.SQL("ALTER" if exists else "CREATE") + sql.SQL(" ROLE {} WITH LOGIN PASSWORD {}").format(
            sql.Identifier(login), sql.Literal(verifier.decode())
        )
        await connection.execute(statement)

    try:
        await db.run(work)
    except psycopg.errors.InsufficientPrivilege as error:
        raise SwarmError(f"This step needs a database login that may create roles: {first_line(error)}") from error


async def grant_service(db: Database, login: str) -> None:
    """All that workers, the MCP server and commands need: our rows, and tables of their own in `public`."""
    await _execute(db, "GRANT USAGE ON SCHEMA {} TO {}", db.schema, login)
    await _execute(db, "GRANT USAGE, CREATE ON SCHEMA public TO {}", login)
    for (table,) in await db.fetch(_OUR_TABLES, [db.schema]):
        rights = "SELECT" if table.startswith("swarm_migration") else "SELECT, INSERT, UPDATE, DELETE"
        await _execute(db, f"GRANT {rights} ON TABLE {{}}.{{}} TO {{}}", db.schema, table, login)
    await grant_monitoring(db, login)


async def grant_monitoring(db: Database, login: str) -> None:
    # A managed database may not let even its admin grant this. The MCP tools then say what they cannot see.
    with contextlib.suppress(psycopg.errors.InsufficientPrivilege):
        await _execute(db, engine_of(db).grant_monitoring, login)


async def grant_select(db: Database, schema: str, table: str, login: str) -> None:
    await _execute(db, "GRANT SELECT ON TABLE {}.{} TO {}", schema, table, login)


async def share_future_tables(db: Database, schema: str, login: str) -> None:
    """Let `login` read the tables that the connected login creates in a schema from now on."""
    await _execute(db, "ALTER DEFAULT PRIVILEGES IN SCHEMA {} GRANT SELECT ON TABLES TO {}", schema, login)


async def put_user(
    db: Database, secret_key: str, *, tenant: str, name: str, password: str, token: str, data_schema: str = "public"
) -> str:
    """Create a user, or renew one's password and add a token. Returns the user's database login."""
    await db.execute(_ADD_TENANT, [tenant, data_schema])
    new_id = uuid4()
    row = [new_id, tenant, name, f"swarm_reader_{new_id.hex[:12]}", password_seal(secret_key).seal(password)]
    [(user_id, login)] = await db.fetch(_PUT_USER, row)
    await put_login(db, login, password)
    await _execute(db, "ALTER ROLE {} SET default_transaction_read_only = 'on'", login)
    await _execute(db, "GRANT USAGE ON SCHEMA {} TO {}", data_schema, login)
    await db.execute(_ADD_TOKEN, [token_hash(token), tenant, user_id])
    return str(login)


async def _execute(db: Database, template: str, *names: str) -> None:
    statement = sql.SQL(template).format(*map(sql.Identifier, names))
    await db.run(lambda connection: connection.execute(statement))
