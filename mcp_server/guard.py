"""The first of three layers: only what parses as one plain SELECT gets through.

The others are a read-only transaction, and a login that may only read.
"""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import postgast
from google.protobuf.message import DecodeError
from postgast import pg_query_pb2 as ast

from mcp_server import allowed
from swarm.errors import BadInput, TooLarge

MAX_CHARACTERS = 100_000
# The parser overflows its stack on a long enough chain such as 1+1+1, and each link takes one of these.
MAX_OPERATORS_AND_KEYWORDS = 4000

_LEAVES = {ast.IDENT, ast.ICONST, ast.FCONST, ast.SCONST, ord(",")}
_INTERNAL_SCHEMAS = {"crdb_internal", "information_schema", "system"}
_FUNCTION_COLUMNS = {"key", "value", "ordinality"}


class TableName(NamedTuple):
    schema: str  # empty when the query names none
    name: str


def check(sql: str) -> list[TableName]:
    """Returns the tables that the query reads, or raises `BadInput` with the reason."""
    if len(sql) > MAX_CHARACTERS:
        raise TooLarge(f"A query is at most {MAX_CHARACTERS:,} characters.")
    if "\0" in sql:
        raise BadInput("A query cannot hold a NUL character.")
    try:
        if sum(token.token not in _LEAVES for token in postgast.scan(sql).tokens) > MAX_OPERATORS_AND_KEYWORDS:
            raise TooLarge(f"A query has at most {MAX_OPERATORS_AND_KEYWORDS:,} operators and keywords.")
        tree = postgast.parse(sql)
    except postgast.PgQueryError as error:
        raise BadInput(f"The query does not parse: {error.message}.") from None
    except DecodeError, RecursionError:
        raise TooLarge("The query is nested too deeply.") from None
    if len(tree.stmts) != 1:
        raise BadInput(f"Send exactly one statement, not {len(tree.stmts)}.")
    if tree.stmts[0].stmt.WhichOneof("node") != "select_stmt":
        raise BadInput("Only SELECT is allowed.")

    scoped = list(_walk(tree.stmts[0].stmt, frozenset()))
    for node, _ in scoped:
        _check_node(node)
    _check_calls_spelt_as_columns([node for node, _ in scoped])
    return [
        TableName(node.schemaname, node.relname)
        for node, with_names in scoped
        if isinstance(node, ast.RangeVar) and (node.schemaname or node.relname not in with_names)
    ]


def _walk(node: Any, with_names: frozenset[str]) -> Iterator[tuple[Any, frozenset[str]]]:
    """Each node of the tree, with the names of the WITH queries that it can see."""
    yield node, with_names
    if isinstance(node, ast.SelectStmt):
        queries = [query.common_table_expr for query in node.with_clause.ctes]
        if node.with_clause.recursive:
            with_names |= {query.ctename for query in queries}
        for query in queries:
            yield from _walk(query, with_names)
            with_names |= {query.ctename}
    for field, value in node.ListFields():
        if field.message_type and field.name != "with_clause":
            for child in value if field.is_repeated else [value]:
                yield from _walk(child, with_names)


def _check_node(node: object) -> None:
    match node:
        case ast.InsertStmt() | ast.UpdateStmt() | ast.DeleteStmt() | ast.MergeStmt() | ast.IntoClause():
            raise BadInput("Only SELECT is allowed, and this query writes.")
        case ast.LockingClause():
            raise BadInput("Only SELECT is allowed, without FOR UPDATE or FOR SHARE.")
        case ast.FuncCall():
            _require_listed("function", _names(node.funcname), allowed.FUNCTIONS)
        case ast.TypeName():
            _require_listed("type", _names(node.names), allowed.TYPES)
        case ast.RangeVar() if node.catalogname or _is_internal(node):
            raise BadInput("The database's internal tables, and other databases, are not allowed. Use list_tables.")
        case _ if type(node).__name__ not in allowed.SYNTAX:
            raise BadInput(f"The query uses syntax that is not allowed: {type(node).__name__}.")


def _require_listed(kind: str, qualified_name: list[str], listed: frozenset[str]) -> None:
    *schema, name = qualified_name
    if name not in listed or schema not in ([], ["pg_catalog"]):
        raise BadInput(f"The {kind} {'.'.join(qualified_name)} is not allowed.")


def _is_internal(table: ast.RangeVar) -> bool:
    return table.schemaname in _INTERNAL_SCHEMAS or any(n.startswith("pg_") for n in (table.schemaname, table.relname))


def _check_calls_spelt_as_columns(nodes: list[object]) -> None:
    """PostgreSQL reads `(x).f` as `f(x)`, and also `x.f` where x is a function in FROM."""
    columns: dict[str, set[str]] = {}
    for node in nodes:
        if isinstance(node, ast.RangeFunction):
            calls = [_names(call.funcname)[-1] for call in postgast.find_nodes(node, ast.FuncCall)]
            if not (node.alias.aliasname or calls):
                raise BadInput("Give each function in FROM an alias.")
            for name in [node.alias.aliasname] if node.alias.aliasname else calls:
                columns.setdefault(name, {name, *_FUNCTION_COLUMNS}).update(_names(node.alias.colnames))
    for node in nodes:
        if isinstance(node, ast.A_Indirection) and (fields := _names(node.indirection)):
            raise BadInput(f"Selecting the field {fields[0]} of an expression is not allowed.")
        if isinstance(node, ast.ColumnRef) and len(names := _names(node.fields)) > 1:
            source, column = names[-2:]
            if source in columns and column not in columns[source]:
                raise BadInput(f"Name the column {column} in the alias of {source}.")


def _names(nodes: Iterable[ast.Node]) -> list[str]:
    return [node.string.sval for node in nodes if node.HasField("string")]
