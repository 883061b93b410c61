"""A plan's expressions and conditions, in SQL that PostgreSQL and CockroachDB both run."""

import calendar
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal

from swarm.analyst.data.catalog import Column, Link, Table, literal, quoted
from swarm.analyst.planning import plan as p
from swarm.analyst.planning.plan import Condition, Expression


def aliased(table: Table) -> str:
    return table.sql if table.alias == table.name else f"{table.sql} AS {quoted(table.alias)}"


@dataclass(frozen=True)
class Scope:
    dates: p.Dates
    qualifies: bool  # whether columns need their table's name
    known: Mapping[Expression, str] = field(default_factory=dict)  # what an inner query has worked out

    def knowing(self, known: Mapping[Expression, str]) -> Scope:
        return replace(self, known=known)

    def sql(self, part: Expression) -> str:
        match part:
            case _ if part in self.known:
                return self.known[part]
            case Column():
                return quoted(part.table.alias, part.name) if self.qualifies else quoted(part.name)
            case Decimal():
                return f"{part:f}"
            case p.Grain(column, "weekday" | "hour" as unit):
                return f"extract({'isodow' if unit == 'weekday' else unit} FROM {self.sql(column)})::int8"
            case p.Grain(column, unit):
                return f"date_trunc('{unit}', {self.sql(column)})::date"
            case p.Arithmetic("-", Column(is_time=True) as left, right):
                return f"({self.sql(left)}::date - {self.sql(right)}::date)"
            case p.Arithmetic("/", left, right):
                return f"({self._number(left)} / nullif({self._number(right)}, 0))"
            case p.Arithmetic(operator, left, right):
                return f"({self._number(left)} {operator} {self._number(right)})"
            case p.Growth(earlier, later):
                before = self._number(earlier)
                return f"(100 * ({self._number(later)} - {before}) / nullif(abs({before}), 0))"
            case p.Percentage(share, whole):
                return f"(100 * {self._number(share)} / nullif({self._number(whole)}, 0))"
            case p.Overall(figure):
                return f"(SELECT {self.knowing({}).aggregate(figure)} FROM {aliased(figure.table)})"
            case p.Combination(parts):
                return f"({', '.join(map(self.sql, parts))})"
            case p.Lookup(column, conditions):
                fresh = self.knowing({})
                tests = " AND ".join(map(fresh.condition, conditions))
                return f"SELECT DISTINCT {fresh.sql(column)} FROM {aliased(column.table)} WHERE {tests}"
            case p.Window():
                return f"({self._window(part)})"
        raise p.Inexpressible("an aggregate stands where only a row's value can")

    def sort_key(self, part: Expression) -> str:
        """Months that are stored by name go by the calendar."""
        if isinstance(part, Column) and part.kind == "text" and part.words == ("month",):
            return f"array_position(ARRAY[{', '.join(map(literal, calendar.month_name[1:]))}], {self.sql(part)}::text)"
        return self.sql(part)

    def aggregate(self, each: p.Aggregate, *, filtered: bool = True) -> str:
        operand = "*" if each.operand is None else self.sql(each.operand)
        if each.function == "count":
            sql = f"count({'DISTINCT ' * (each.operand is not None)}{operand})"
        elif each.function == "median":
            sql = f"percentile_cont(0.5) WITHIN GROUP (ORDER BY {operand}::float8)"
        else:
            is_float = isinstance(each.operand, Column) and each.operand.type.startswith(("REAL", "DOUBLE", "FLOAT"))
            sql = f"{each.function}({operand}{'::numeric' * is_float})"
        if not (each.conditions and filtered):
            return sql
        sql += f" FILTER (WHERE {' AND '.join(map(self.condition, each.conditions))})"
        return f"coalesce({sql}, 0)" if each.function == "sum" else sql

    def condition(self, part: Condition) -> str:
        match part:
            case p.Test(operand, "known"):
                return f"{self.sql(operand)} IS NOT NULL"
            case p.Test(operand, "in", values):
                return f"{self.sql(operand)} IN ({', '.join(map(self._value, values))})"
            case p.Test(operand, operator, values):
                # A stored 4.2 of type REAL is a little below the exact 4.2.
                left = self._number(operand) if getattr(operand, "type", "") == "REAL" else self.sql(operand)
                return f"{left} {'ILIKE' if operator == 'like' else operator} {self._value(values[0])}"
            case p.During(column):
                period = self.dates[part]
                bounds = [(">=", period.start, date.min), ("<", period.end, date.max)]
                return " AND ".join(f"{self.sql(column)} {sign} '{day}'" for sign, day, never in bounds if day != never)
            case p.Not(p.Exists() as inner):
                return f"NOT {self.condition(inner)}"
            case p.Not(inner):
                return f"({self.condition(inner)}) IS NOT TRUE"
            case p.Either(conditions):
                return f"({' OR '.join(f'({self.condition(each)})' for each in conditions)})"
        assert isinstance(part, p.Exists)
        fresh, (first, *rest) = self.knowing({}), zip(part.stops, part.path, strict=True)
        joined = "".join(f" JOIN {aliased(table)} ON {fresh.on(link)}" for table, link in rest)
        tests = " AND ".join([fresh.on(first[1]), *map(fresh.condition, part.conditions)])
        return f"EXISTS (SELECT 1 FROM {aliased(first[0])}{joined} WHERE {tests})"

    def on(self, link: Link) -> str:
        return " AND ".join(f"{self.sql(a)} = {self.sql(b)}" for a, b in zip(link.many, link.one, strict=True))

    def partition(self, within: Sequence[Expression]) -> str:
        return f"PARTITION BY {', '.join(map(self.sql, within))} " if within else ""

    def _number(self, operand: Expression) -> str:
        # CockroachDB does no arithmetic between a float and anything else.
        return self.sql(operand) + "::numeric" * (not isinstance(operand, Decimal | p.Arithmetic))

    def _value(self, value: object) -> str:
        if isinstance(value, bool):
            return str(value).lower()
        return self.sql(value) if isinstance(value, Expression) else literal(str(value))

    def _window(self, window: p.Window) -> str:
        figure, partition = self.sql(window.figure), self.partition(window.within)
        if window.kind == "rank":
            return f"rank() OVER ({partition}ORDER BY {figure} DESC NULLS LAST)"
        if window.along is None:
            return f"sum({figure}) OVER ({partition.strip()})"
        over = f"{partition}ORDER BY {self.sql(window.along)}"
        if window.kind == "running":
            return f"sum({figure}) OVER ({over})"

        def back(steps: int) -> str:
            # By date and not by row, so that a month without rows does not make two others neighbours.
            if not isinstance(window.along, p.Grain):
                return f"{steps} PRECEDING"
            size, unit = (3, "month") if window.along.unit == "quarter" else (1, window.along.unit)
            return f"INTERVAL '{steps * size} {unit}' PRECEDING"

        if window.kind == "moving":
            return f"avg({figure}) OVER ({over} RANGE BETWEEN {back(window.size - 1)} AND CURRENT ROW)"
        return f"max({figure}) OVER ({over} RANGE BETWEEN {back(window.size)} AND {back(window.size)})"
