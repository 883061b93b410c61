"""Compiles a search's filter. The SQL depends only on its shape, so searches that differ in values can share it."""

from collections.abc import Iterator, Mapping
from typing import Any

from swarm.errors import BadInput, TooLarge

MAX_TERMS = 200
_EQUALITIES = {"$eq": "=", "$ne": "<>"}
_ORDERINGS = {"$gt": ">", "$gte": ">=", "$lt": "<", "$lte": "<="}


def compile_filter(wanted: Mapping[str, Any] | None) -> tuple[str, list[Any]]:
    """Conditions on `s.value`, and the terms that they read from the JSON array `asked.terms`."""
    if wanted is None:
        return "", []
    if not isinstance(wanted, Mapping):
        raise BadInput(f"A filter is a dict, not {type(wanted).__name__}.")
    sql = ""
    terms: list[Any] = []
    for path, operator, operand in (test for key, rule in wanted.items() for test in _tests((str(key),), rule)):
        field = "s.value" + "".join(f"->(asked.terms->>{len(terms) + depth})" for depth in range(len(path)))
        terms += [*path, operand]
        if len(terms) > MAX_TERMS:
            raise TooLarge(f"A filter has at most {MAX_TERMS} field names and operands.")
        sql += f" AND {_condition(f'({field})', operator, operand, f'(asked.terms->{len(terms) - 1})')}"
    return sql, terms


def _tests(path: tuple[str, ...], rule: Any) -> Iterator[tuple[tuple[str, ...], str, Any]]:
    if not isinstance(rule, Mapping) or len(path) > MAX_TERMS:
        yield path, "$eq", rule
        return
    for key, inner in rule.items():
        if str(key).startswith("$"):
            yield path, key, inner
        else:
            yield from _tests((*path, str(key)), inner)


def _condition(field: str, operator: str, operand: Any, term: str) -> str:
    if operator in _EQUALITIES:
        return f"{field} {_EQUALITIES[operator]} {term}"
    if operator not in _ORDERINGS:
        raise BadInput(f"Unsupported operator: {operator}. A filter has {', '.join(_EQUALITIES | _ORDERINGS)}.")
    if isinstance(operand, str):
        # As bytes, so that the database's collation has no say.
        kind, sortable = "string", "convert_to(jsonb_build_array({})->>0, 'UTF8')"
    elif isinstance(operand, int | float) and not isinstance(operand, bool):
        kind, sortable = "number", "{}::text::decimal"
    else:
        raise BadInput(f"{operator} compares with a number or a string, not {type(operand).__name__}.")
    comparison = f"{sortable.format(field)} {_ORDERINGS[operator]} {sortable.format(term)}"
    return f"CASE WHEN jsonb_typeof({field}) = '{kind}' THEN {comparison} ELSE false END"
