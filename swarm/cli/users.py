"""`swarm user`: who may do what, and read which tables."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Annotated

import typer

from swarm.cli.output import JsonFlag, print_json, print_table, printable
from swarm.errors import BadInput

if TYPE_CHECKING:
    from swarm.db.database import Database

Tenant = Annotated[str, typer.Option(help="Tenants share nothing.")]
Roles = Annotated[list[str] | None, typer.Option("--role", help="ask, approve or operate. May be repeated.")]
Tables = Annotated[list[str] | None, typer.Option("--table", help="A table or view to read. May be repeated.")]

commands = typer.Typer()
user_commands = typer.Typer(help="Users, their roles, tokens and tables.", no_args_is_help=True, rich_markup_mode=None)
commands.add_typer(user_commands, name="user")


def _as_admin[T](work: Callable[[Database, str], Awaitable[T]]) -> T:
    """`work` gets the database and the secret key."""
    import asyncio

    from swarm.db.database import Database
    from swarm.local import stack
    from swarm.settings import Settings

    settings = Settings.load()

    async def main() -> T:
        url = settings.admin_url or stack.admin_url(settings) or settings.require("admin_url")
        async with Database(url, schema=settings.database_schema, size=1) as db:
            return await work(db, settings.require("secret_key"))

    return asyncio.run(main())


@user_commands.command()
def add(
    name: str, tenant: Tenant = "default", roles: Roles = None, tables: Tables = None, as_json: JsonFlag = False
) -> None:
    """Add a user, and print their token. Without --role they may ask."""
    from swarm.db import accounts
    from swarm.errors import SwarmError

    async def work(db: Database, secret_key: str) -> None:
        user = await accounts.add_user(db, secret_key, tenant, name, roles or ["ask"])
        try:
            for table in tables or ():
                await accounts.grant_table(db, user, *await accounts.find_table(db, user, table))
        except SwarmError:
            await accounts.remove_user(db, user)
            raise
        token = await accounts.add_token(db, user)
        if as_json:
            return print_json(
                {"name": name, "tenant": tenant, "roles": user.roles, "login": user.login, "token": token}
            )
        return print(
            f"Added {name} to {tenant}, who may {' and '.join(user.roles)}. Their token, shown only now:\n{token}"
        )

    _as_admin(work)


@user_commands.command("list")
def list_users(
    tenant: Annotated[str | None, typer.Option(help="Only this one's.")] = None, as_json: JsonFlag = False
) -> None:
    """List users with their roles, tables and the ids of their tokens."""
    from swarm.db import accounts, users

    async def work(db: Database, _: str) -> None:
        tokens = await accounts.tokens(db)
        found = [
            {
                "tenant": user.tenant,
                "name": user.name,
                "roles": user.roles,
                "login": user.login,
                "tables": [".".join(table) for table in await accounts.readable_tables(db, user)],
                "tokens": [token.id for token in tokens[user.user_id]],
            }
            for user in await users.all_users(db)
            if tenant in (None, user.tenant)
        ]
        if as_json:
            return print_json(found)
        rows = [[", ".join(cell) if isinstance(cell, list) else cell for cell in user.values()] for user in found]
        return print_table(list(found[0]), rows) if found else print("There are no users.")

    _as_admin(work)


@user_commands.command()
def grant(
    name: str,
    tenant: Tenant = "default",
    roles: Roles = None,
    tables: Tables = None,
    token: Annotated[bool, typer.Option("--token", help="Make another token, and print it.")] = False,
) -> None:
    """Give a user roles, tables to read, or another token."""
    from swarm.db import accounts, users

    if not (roles or tables or token):
        raise BadInput("Say what to grant: --role, --table or --token.")

    async def work(db: Database, _: str) -> None:
        user = await users.user_named(db, tenant, name)
        found = [await accounts.find_table(db, user, table) for table in tables or ()]
        await accounts.change_roles(db, user, added=roles or ())
        for table in found:
            await accounts.grant_table(db, user, *table)
        print(await accounts.add_token(db, user) if token else "Granted.")

    _as_admin(work)


@user_commands.command()
def revoke(
    name: str,
    tenant: Tenant = "default",
    roles: Roles = None,
    tables: Tables = None,
    token: Annotated[str | None, typer.Option(metavar="ID", help="From `swarm user list`, or `all`.")] = None,
) -> None:
    """Take roles, tables or tokens from a user. It holds from their next request."""
    from swarm.db import accounts, users

    if not (roles or tables or token):
        raise BadInput("Say what to revoke: --role, --table or --token.")

    async def work(db: Database, _: str) -> None:
        user = await users.user_named(db, tenant, name)
        if token:
            await accounts.revoke_tokens(db, user, token)
        await accounts.change_roles(db, user, removed=roles or ())
        for table in tables or ():
            await accounts.revoke_table(db, user, *await accounts.find_table(db, user, table))
        print("Revoked.")

    _as_admin(work)


@user_commands.command()
def remove(name: str, tenant: Tenant = "default") -> None:
    """Remove a user with their login, tokens and crons. Their threads stay, for operators."""
    from swarm.db import accounts, users

    async def work(db: Database, _: str) -> None:
        await accounts.remove_user(db, await users.user_named(db, tenant, name))
        print(printable(f"Removed {name}."))

    _as_admin(work)
