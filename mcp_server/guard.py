"""The first of three layers: only what parses as one plain SELECT gets through.

The others are a read-only transaction, and a login that may only read.
"""

from collections.abc import Iterable

import postgast
from google.protobuf.message import DecodeError
from postgast import pg_query_pb2 as ast

from mcp_server.functions import ALLOWED
from swarm.errors import BadInput, TooLarge

MAX_CHARACTERS = 100_000
# The parser overflows its stack on a long enough chain such as 1+1+1, and each link takes one of these.
MAX_OPERATORS_AND_KEYWORDS = 4000

_LEAVES = {ast.IDENT, ast.ICONST, ast.FCONST, ast.SCONST, ord(",")}
_INTERNAL = {"crdb_internal", "system"}
_FUNCTION_COLUMNS = {"key", "value", "ordinality"}


def check(sql: str) -> None:
    """Raises `BadInput` with the reason."""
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
    except (DecodeError, RecursionError):
        raise TooLarge("The query is nested too deeply.") from None
    if len(tree.stmts) != 1:
        raise BadInput(f"Send exactly one statement, not {len(tree.stmts)}.")
    if tree.stmts[0].stmt.WhichOneof("node") != "select_stmt":
        raise BadInput("Only SELECT is allowed.")

    nodes = [node for _, node in postgast.walk(tree)]
    for node in nodes:
        _check_node(node)
    _check_calls_spelt_as_columns(nodes)


def _check_node(node: object) -> None:
    match node:
        case ast.InsertStmt() | ast.UpdateStmt() | ast.DeleteStmt() | ast.MergeStmt() | ast.IntoClause():
            raise BadInput("Only SELECT is allowed, and this query writes.")
        case ast.LockingClause():
            raise BadInput("Only SELECT is allowed, without FOR UPDATE or FOR SHARE.")
        case ast.FuncCall():
            *schema, name = _names(node.funcname)
            if name not in ALLOWED or schema not in ([], ["pg_catalog"]):
                raise BadInput(f"The function {'.'.join([*schema, name])} is not allowed.")
        case ast.RangeVar() if _INTERNAL & {node.catalogname, node.schemaname}:
            raise BadInput("The database's internal tables are not allowed.")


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
