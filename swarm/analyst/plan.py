"""The typed plan: a measure, a grouping, filters, a period, a comparison and a ranking."""

from pydantic import BaseModel

from swarm.analyst.catalog import literal, quoted
from swarm.analyst.language.cues import Direction
from swarm.analyst.language.periods import Period

_GROWTH = "100 * (later - earlier)::numeric / nullif(abs(earlier), 0)::numeric"
_AGGREGATE_WORDS = {"sum": "total", "avg": "average", "max": "largest", "min": "smallest", "count": "number of"}


class Measure(BaseModel, frozen=True):
    aggregate: str
    columns: tuple[str, ...] = ()  # multiplied when there are two; none counts rows

    def __str__(self) -> str:
        distinct = "different " if self.aggregate == "count" and self.columns else ""
        return f"{_AGGREGATE_WORDS[self.aggregate]} {distinct}{' times '.join(self.columns) or 'rows'}"

    def sql(self, condition: str | None = None) -> str:
        columns = list(map(quoted, self.columns))
        operand = " * ".join(f"{column}::numeric" for column in columns) if len(columns) > 1 else "".join(columns)
        if self.aggregate == "count":
            operand = f"DISTINCT {operand}" if operand else "*"
        sql = f"{self.aggregate}({operand})" + (f" FILTER (WHERE {condition})" if condition else "")
        return f"round({sql}::numeric, 6)" if self.aggregate == "avg" else sql


class Group(BaseModel, frozen=True):
    column: str
    grain: str | None = None

    def __str__(self) -> str:
        return self.grain or self.column

    @property
    def sql(self) -> str:
        return f"date_trunc('{self.grain}', {quoted(self.column)})::date" if self.grain else quoted(self.column)


class Filter(BaseModel, frozen=True):
    column: str
    values: tuple[str, ...]
    excluded: bool = False

    def __str__(self) -> str:
        return f"{self.column} is {'not ' * self.excluded}{' or '.join(self.values)}"

    @property
    def sql(self) -> str:
        test = f"{quoted(self.column)} IN ({', '.join(map(literal, self.values))})"
        return f"({test}) IS NOT TRUE" if self.excluded else test


class Plan(BaseModel, frozen=True):
    table: str  # as SQL spells it
    measure: Measure
    groups: tuple[Group, ...] = ()
    filters: tuple[Filter, ...] = ()
    time_column: str | None = None
    period: Period | None = None
    earlier: Period | None = None  # with this, the result is the growth from it to `period`
    direction: Direction | None = None
    limit: int | None = None

    @property
    def order(self) -> Direction | None:
        """Which end comes first. None when the rows are in order of time, or there is only one."""
        by_time = not self.groups or self.groups[0].grain
        return self.direction or (None if by_time else "highest")

    def sql(self) -> str:
        """One table and one level of aggregation, so nothing can be counted twice."""
        groups = [quoted(str(group)) for group in self.groups]
        figures = self._figures()
        columns = dict(zip(groups, (group.sql for group in self.groups), strict=True)) | figures
        select = [sql if sql == name else f"{sql} AS {name}" for name, sql in columns.items()]
        lines = ["SELECT " + ",\n         ".join(select), f"FROM {self.table}"]
        if conditions := self._conditions():
            lines.append("WHERE " + "\n    AND ".join(conditions))
        if groups:
            lines.append(f"GROUP BY {', '.join(group.sql for group in self.groups)}")

        ranked_by = _GROWTH if self.earlier else next(iter(figures))
        shown = ", ".join([*columns, f"round({_GROWTH}, 1) AS growth_percent"] if self.earlier else columns)
        order = f"{ranked_by} {'ASC' if self.direction == 'lowest' else 'DESC'} NULLS LAST"
        if self.limit:
            ranked = f"(SELECT *, rank() OVER (ORDER BY {order}) AS place_in_ranking FROM figures) AS ranked"
            ending = f"FROM {ranked}\nWHERE place_in_ranking <= {self.limit} ORDER BY place_in_ranking, 1"
        elif groups:
            ending = f"FROM figures ORDER BY {', '.join([order, *groups] if self.order else groups)}"
        else:
            ending = "FROM figures"
        return "\n  ".join(["WITH figures AS (", *lines]) + f"\n)\nSELECT {shown}\n{ending}"

    def in_words(self) -> str:
        text = f"The {self.measure} in table {self.table}"
        if self.groups:
            text += f", for each {' and '.join(map(str, self.groups))}"
        if self.filters:
            text += f", where {' and '.join(map(str, self.filters))}"
        if self.earlier:
            text += f": its growth in percent from the earlier period, {self.earlier}, to the later, {self.period}"
        elif self.period:
            text += f", from {self.period}"
        if self.period:
            text += f" (by column {self.time_column})"
        if self.limit:
            text += f". The {self.direction} {self.limit}, with any ties; rows with no {self.groups[0]} are left out"
        return text + "."

    def _figures(self) -> dict[str, str]:
        """Each figure's SQL, by its column's name."""
        measure = self.measure
        if not (self.earlier and self.period):
            name = "_".join([_AGGREGATE_WORDS[measure.aggregate].replace(" ", "_"), *(measure.columns or ["rows"])])
            return {quoted(name): measure.sql()}
        earlier, later = (measure.sql(self._within(period)) for period in (self.earlier, self.period))
        return {"earlier": earlier, "later": f"coalesce({later}, 0)" if measure.aggregate == "sum" else later}

    def _conditions(self) -> list[str]:
        conditions = [each.sql for each in self.filters]
        if self.period:
            conditions.append(self._within(Period(start=(self.earlier or self.period).start, end=self.period.end)))
        if self.limit:
            conditions += [f"{quoted(group.column)} IS NOT NULL" for group in self.groups]
        return conditions

    def _within(self, period: Period) -> str:
        column = quoted(self.time_column or "")
        return f"{column} >= '{period.start}' AND {column} < '{period.end}'"
