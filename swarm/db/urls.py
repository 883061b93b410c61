"""Database URLs: checking them, adding our defaults, and changing their login."""

from typing import Any
from urllib.parse import quote, urlencode

import psycopg
from psycopg.conninfo import conninfo_to_dict

from swarm.errors import BadInput

_DEFAULTS = {
    "application_name": "swarm",
    "client_encoding": "UTF8",
    "connect_timeout": 5,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
    "keepalives_count": 3,
    "gssencmode": "disable",
}
_SEVERAL_NODES = {"load_balance_hosts": "random", "target_session_attrs": "primary"}


def _parse(url: str) -> dict[str, Any]:
    try:
        return conninfo_to_dict(url)
    except psycopg.ProgrammingError:
        # libpq's message quotes the text, password and all.
        raise BadInput("The database URL is not of the form postgresql://user:password@host:port/name.") from None


def connection_options(url: str) -> dict[str, Any]:
    given = _parse(url)
    return _DEFAULTS | (_SEVERAL_NODES if "," in given.get("host", "") else {}) | given


def with_login(url: str, user: str, password: str) -> str:
    """The same database under another login, without the first one's client certificate."""
    options = _parse(url)
    name = options.pop("dbname", None) or options.get("user", "")
    for private in ("user", "password", "passfile", "sslcert", "sslkey", "sslpassword"):
        options.pop(private, None)
    address = ""
    if not set(options.get("host", "/")) & set("/,:"):
        address = ":".join(filter(None, [options.pop("host"), options.pop("port", None)]))
    query = f"?{urlencode(options, quote_via=quote)}" if options else ""
    login = f"{quote(user, safe='')}:{quote(password, safe='')}"
    return f"postgresql://{login}@{address}/{quote(name, safe='')}{query}"


def node_options(url: str) -> list[dict[str, Any]]:
    """Connection options for each node that the URL lists."""
    options: dict[str, Any] = _DEFAULTS | _parse(url) | {"connect_timeout": 2, "target_session_attrs": "any"}
    hosts, ports = options.get("host", "").split(","), options.get("port", "").split(",")
    if len(hosts) == 1:
        return [options]
    ports = ports * len(hosts) if len(ports) == 1 else ports
    return [options | {"host": host, "port": port} for host, port in zip(hosts, ports, strict=True)]


def accepts_connections(url: str) -> bool:
    try:
        psycopg.connect(url, connect_timeout=2).close()
    except psycopg.OperationalError:
        return False
    return True
