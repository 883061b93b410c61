"""The plans that a grounded question allows. The model chooses among these, and is offered nothing else."""

import itertools
import re
from dataclasses import dataclass, field
from datetime import date

from swarm.analyst import catalog
from swarm.analyst.grounding import MAIN, Grounding, Mention
from swarm.analyst.language import periods
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.periods import Period
from swarm.analyst.language.words import Word, name_parts, stem
from swarm.analyst.plan import Filter, Group, Measure, Plan
from swarm.durable.tools import Tools

MAX_PLANS = 40
DEFAULT_LIMIT = 10

# Before "order" in "the average order value" or "average revenue per order": an average of totals, not of rows.
_AVERAGE_OF_TOTALS = re.compile(r"\b(?:average|avg|mean|per|an?) $", re.IGNORECASE)


class Inexpressible(Exception):
    """No plan holds all of the question, so it needs free SQL."""


class Unanswerable(Exception):
    """The data cannot answer the question. The message says why, to the user."""


@dataclass
class Options:
    plans: list[Plan] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    # Reasons not to call the answer verified.
    doubts: list[str] = field(default_factory=list)


async def options_among(tools: Tools, groundings: list[Grounding], today: date) -> Options:
    """The plans on all the tables that fit equally well. If none has any, the first one's reason is raised."""
    if not groundings:
        raise Unanswerable("There is no table that you may read. Add one with `swarm load`.")
    merged, reasons = Options(), []
    for grounding in groundings:
        try:
            found = await _options(tools, grounding, today)
        except (Inexpressible, Unanswerable) as reason:
            reasons.append(reason)
        else:
            merged.plans += found.plans
            merged.notes += found.notes
            merged.doubts += found.doubts
    if not merged.plans:
        raise reasons[0]
    return merged


async def _options(tools: Tools, grounding: Grounding, today: date) -> Options:
    cues, table = grounding.cues, grounding.table
    found = Options()
    unknown = grounding.unknown
    measures = _measures(grounding)
    _refuse_what_is_absent(grounding)
    if cues.beyond:
        raise Inexpressible
    filters = _filters(grounding)
    groupings = _groupings(grounding, filters)
    times = await _times(tools, grounding, today, found.notes)
    for measure, groups, (column, earlier, period) in itertools.product(measures, groupings, times):
        if cues.direction and not groups:
            measure = _extreme(grounding, measure)
        found.plans.append(
            Plan(
                table=table.sql,
                measure=measure,
                groups=groups,
                filters=filters,
                time_column=column,
                period=period,
                earlier=earlier,
                direction=cues.direction if groups else None,
                limit=_limit(grounding, groups),
            )
        )
    if not 0 < len(found.plans) <= MAX_PLANS:
        raise Inexpressible
    loose = [mention for mention in grounding.mentions if mention.fit < MAIN]
    found.notes += [f"'{m.word.text}' was read as the column {' or '.join(m.columns)}." for m in loose]
    if unknown:
        found.doubts.append(unmatched(unknown, grounding))
    return found


def unmatched(unknown: list[Word], grounding: Grounding) -> str:
    listed = ", ".join(f"'{word.text}'" for word in unknown)
    return f"Nothing in table {grounding.table.sql} matches {listed}, so the query may not cover the whole question."


def _kinds(grounding: Grounding) -> tuple[list[Mention], list[Mention]]:
    """The mentions of measures, and those of things to group by or count."""
    columns = {column.name: column for column in grounding.table.columns}
    measures, things = [], []
    for mention in grounding.mentions:
        if numeric := [name for name in mention.columns if columns[name].is_measure]:
            measures.append(Mention(mention.word, numeric, mention.fit))
        elif plain := [name for name in mention.columns if not columns[name].is_time]:
            things.append(Mention(mention.word, plain, mention.fit))
    return measures, things


def _counts_things(grounding: Grounding) -> bool:
    """ "The most customers" counts, and "the most units" adds up."""
    counted = grounding.cues.counted
    measures, things = _kinds(grounding)
    if counted is None or any(mention.word == counted for mention in measures):
        return grounding.cues.counting and not measures
    if vocab.concept(counted.text) in vocab.MEASURES and not grounding.cues.counting:
        return False
    names_a_thing = counted in [*(mention.word for mention in things), *grounding.table_words]
    return grounding.cues.counting or (names_a_thing and not measures and not grounding.cues.growth)


def _measures(grounding: Grounding) -> list[Measure]:
    cues = grounding.cues
    mentioned, things = _kinds(grounding)
    if _counts_things(grounding):
        # "How many regions grew" counts the rows of another result.
        if (
            mentioned
            or cues.aggregate not in (None, "sum")
            or (cues.growth and "how many" in grounding.question.lower())
        ):
            return []
        counted = [name for mention in things if mention.word == cues.counted for name in mention.columns]
        return [Measure(aggregate="count", columns=(name,)) for name in counted] or [Measure(aggregate="count")]

    numeric = [column.name for column in grounding.table.columns if column.is_measure]

    operands: list[tuple[str, ...]] = []
    if mentioned:
        # Several words may describe one column. If they cannot, several measures are asked for.
        if not grounding.takings_words:
            operands = [(name,) for name in numeric if all(name in mention.columns for mention in mentioned)]
    elif cues.growth or cues.direction or cues.aggregate or grounding.takings_words:
        revenue: list[tuple[str, ...]] = [(name,) for name in grounding.table.measures_of("revenue")]
        operands = revenue or grounding.table.takings or [(name,) for name in numeric]

    def natural(columns: tuple[str, ...]) -> str:
        return "avg" if len(columns) == 1 and vocab.NOT_ADDITIVE & set(map(stem, name_parts(columns[0]))) else "sum"

    return [Measure(aggregate=cues.aggregate or natural(columns), columns=columns) for columns in operands]


def _refuse_what_is_absent(grounding: Grounding) -> None:
    """A total that silently left out "in Ireland", or gave revenue for profit, would mislead however it was marked."""
    table, unknown = grounding.table, grounding.unknown
    columns = ", ".join(column.name for column in table.columns)
    if unknown and not (grounding.mentions or grounding.takings_words or grounding.table_words):
        raise Unanswerable(f"No table that you may read has anything on {', '.join(word.text for word in unknown)}.")
    for word in unknown:
        if vocab.concept(word.text) in vocab.MEASURES:
            raise Unanswerable(f"Table {table.sql} has no column for {word.text}. Its columns are {columns}.")
        if word.is_name and re.search(
            r"\b(?:in|for|from|to|of|at|by|did|does)( the)? $", grounding.question[: word.start]
        ):
            raise Unanswerable(
                f"No row of table {table.sql} has the value '{word.text}'. Check how the data spells it."
            )


def _filters(grounding: Grounding) -> tuple[Filter, ...]:
    values = sorted(grounding.values, key=lambda value: value.start)
    if len({(value.start, value.column) for value in values}) > len({value.start for value in values}):
        raise Inexpressible  # the same value stands in two columns
    excluded_columns = set()
    for negation in grounding.cues.negations:
        following = next((value for value in values if 0 < value.start - negation.end < 16), None)
        if following is None or any(v.column == following.column and v.start < negation.start for v in values):
            raise Inexpressible
        excluded_columns.add(following.column)
    return tuple(
        Filter(
            column=column,
            values=tuple(sorted({value.value for value in values if value.column == column})),
            excluded=column in excluded_columns,
        )
        for column in sorted({value.column for value in values})
    )


def _groupings(grounding: Grounding, filters: tuple[Filter, ...]) -> list[tuple[Group, ...]]:
    cues, table = grounding.cues, grounding.table
    # In "the West region", region only says what West is.
    pinned = {each.column for each in filters if len(each.values) == 1 and not each.excluded}
    counted = cues.counted if _counts_things(grounding) else None
    things = [m for m in _kinds(grounding)[1] if m.word != counted and not pinned & set(m.columns)]
    things = [m for m in things if m.word not in grounding.table_words] or things
    if cues.aggregate == "avg" and any(_AVERAGE_OF_TOTALS.search(grounding.question[: m.word.start]) for m in things):
        raise Inexpressible
    choices = [[Group(column=name) for name in names] for names in dict.fromkeys(tuple(m.columns) for m in things)]
    if cues.grain:
        grain = vocab.GRAINS[cues.grain.lower]
        by_date = [Group(column=column.name, grain=grain) for column in table.columns if column.is_time]
        by_name = [Group(column=column.name) for column in table.columns if grain in name_parts(column.name)]
        names_the_measure = any(
            grain in map(vocab.GRAINS.get, name_parts(n)) for m in _kinds(grounding)[0] for n in m.columns
        )
        if not names_the_measure:
            if cues.growth or cues.aggregate == "avg":
                raise Inexpressible  # these would need a second level of aggregation
            choices.append(by_date or by_name)
    if not choices and cues.direction and (cues.limit or cues.growth or grounding.unknown):
        choices = [[Group(column=c.name) for c in table.columns if c.kind == "text" and c.name not in pinned]]
    if not choices:
        choices = [[Group(column=each.column)] for each in filters if len(each.values) > 1 and not each.excluded]
    if len(choices) > (1 if cues.direction else 2):
        raise Inexpressible
    return list(itertools.product(*choices))


def _limit(grounding: Grounding, groups: tuple[Group, ...]) -> int | None:
    cues = grounding.cues
    if not (cues.direction and groups):
        return None
    naming = [m.word for m in grounding.mentions if groups[0].column in m.columns] + [cues.grain]
    is_plural = any(
        word and word.lower.removesuffix("'s").endswith(("s", "people")) for word in [*naming, *grounding.unknown]
    )
    return cues.limit or (DEFAULT_LIMIT if is_plural else 1)


def _extreme(grounding: Grounding, measure: Measure) -> Measure:
    """ "The highest price", with nothing to rank."""
    if grounding.cues.aggregate or grounding.cues.growth or measure.aggregate == "count":
        raise Inexpressible
    return Measure(aggregate="max" if grounding.cues.direction == "highest" else "min", columns=measure.columns)


async def _times(
    tools: Tools, grounding: Grounding, today: date, notes: list[str]
) -> list[tuple[str | None, Period | None, Period | None]]:
    """Each possible time column, with the earlier period and the period."""
    cues, table = grounding.cues, grounding.table
    phrases = list({(phrase.start, str(phrase.length)): phrase for phrase in cues.periods}.values())
    if not (phrases or cues.growth):
        return [(None, None, None)]
    columns = [column.name for column in table.columns if column.is_time]
    columns = [name for name in columns if any(name in m.columns for m in grounding.mentions)] or columns
    if (
        not columns
        or len(phrases) > 2
        or (len(phrases) == 2 and not (cues.growth and all(p.start and p.length == phrases[0].length for p in phrases)))
    ):
        raise Inexpressible
    times: list[tuple[str | None, Period | None, Period | None]] = []
    for column in columns:
        if not (have := await catalog.coverage(tools, table, column, today)):
            continue
        notes.append(f"The dates in column {column} run from {have.first} to {have.last}.")
        if have.is_monthly and have.period.end > today:
            notes.append("The current month is included, and may not be complete.")
        if not cues.growth:
            times.append((column, None, phrases[0].resolve(have)))
        elif pair := periods.to_compare(phrases, have):
            times.append((column, *pair))
    if not times:
        raise Unanswerable(" ".join([f"Table {table.sql} has too little data for that period.", *notes]))
    return times
