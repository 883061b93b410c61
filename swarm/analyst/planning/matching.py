"""How well a phrase names a table or a column. A cost of 0 is the name itself."""

from collections.abc import Iterator
from functools import lru_cache

from swarm.analyst.data.catalog import Column, Table
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import stem
from swarm.analyst.planning import units
from swarm.analyst.planning.plan import Arithmetic, Expression

Words = tuple[str, ...]

SYNONYM, LAST_PART, OTHER_PART = 0.7, 0.9, 1.3


def readings(text: str, said: Words, table: Table) -> Iterator[tuple[str, Table | Expression, float]]:
    if asked := vocab.RECURRING.intersection(said):
        stored = vocab.RECURRING.intersection(word for column in table.columns for word in column.words)
        if stored and asked - stored:
            return  # ARR is not MRR
    is_inverted = " of " in text.lower()  # "type of food" is `food_type`, but "names of cities" two phrases
    if text == table.name:
        yield "table", table, -0.1
    elif (
        not (is_inverted or (len(said) == 1 and _is_taken(said[0], table)))
        and (cost := _table_cost(said, table.words)) is not None
    ):
        yield "table", table, cost
    for column in table.columns:
        if units.is_unit(said[-1]) and stem(said[-1]) not in map(stem, column.words):
            if len(said) == 1 and (amount := units.converted(column, said[0])):
                yield "column", amount, SYNONYM
            continue
        is_bare = is_inverted or _names_a_parent(said, column) or said[0] in vocab.GRAINS
        cost = _column_cost(said, column.words, column.core, () if is_bare else table.words)
        if cost and vocab.concept(said[-1]) in vocab.MEASURES and not column.is_measure:
            continue  # "billings" are not `billing_city`
        if cost and cost >= OTHER_PART and column.is_time and said[-1].endswith("s"):
            continue  # "orders" are not `order_date`
        if (
            cost
            and vocab.concept(said[-1]) == "revenue" != column.concept
            and vocab.SIDE_AMOUNTS & {*column.words} - {*said}
        ):
            continue  # "sales" are not `discount_amount`
        if cost and cost >= OTHER_PART and column.words[-1] == "rate" and stem(said[-1]) in vocab.LINKING_VERBS:
            continue  # what we "bill" is not `bill_rate`
        if cost and cost > SYNONYM + 0.1 and {vocab.concept(said[-1]), column.concept} == {"quantity", "price"}:
            continue  # a quantity is no `unit_price`
        if text == column.name:
            yield "column", column, -0.1 * (len(said) > 1)
        elif cost is not None and not _is_only_its_target(said, column):
            yield "column", column, cost + bool(cost and vocab.BOOKKEEPING.intersection(column.words))
    own = set(map(vocab.sense, table.words))
    unexplained = [word for word in said[:-1] if vocab.sense(word) not in own]
    if stem(said[-1]) == "name" and table.labels and not unexplained:
        yield "column", table.labels[0], 0.2 * (len(said) == len(table.labels) == 1)
    if all(vocab.concept(word) == "revenue" for word in (*unexplained, said[-1])) and not is_inverted:
        is_of_an_order = said[-1] == "value" and len(said) > 1  # an average of totals, which the grammar reads
        for each in revenue_of(table) * (not is_of_an_order):
            yield "column", each, SYNONYM + 0.3 * isinstance(each, Arithmetic)


def _is_taken(word: str, table: Table) -> bool:
    """2026 is a year even beside `sales_2026`, and "claimed" and "hotels" are columns of `hotel_claims`."""
    is_a_columns_verb = word.endswith("ed") and word not in table.words and any(word in c.words for c in table.columns)
    is_a_parent = any(_names_a_parent((word,), column) for column in table.columns)
    return bool(word.isdigit() and table.dates) or is_a_columns_verb or is_a_parent


def _names_a_parent(said: Words, column: Column) -> bool:
    return column.table.is_parent(column) and list(map(stem, said)) == list(map(stem, column.core))


def revenue_of(table: Table) -> list[Expression]:
    """Its revenue columns, or else quantity times price."""
    prices, quantities = table.measures_of("price"), table.measures_of("quantity")
    return [*table.measures_of("revenue")] or [
        Arithmetic("*", quantity, price, "revenue") for quantity in quantities[:1] for price in prices[:1]
    ]


def _run_together(said: Words) -> str:
    return "".join(said).removesuffix("s")


def _is_only_its_target(said: Words, column: Column) -> bool:
    """ "Customers" means the table, rather than an order's `customer_id`."""
    names_the_key = bool(vocab.IDENTIFIER.intersection(map(stem, said)))
    return column.target is not None and not names_the_key and _table_cost(said, column.target.words) is not None


@lru_cache(maxsize=50_000)
def _table_cost(said: Words, name: Words) -> float | None:
    if _run_together(said) == _run_together(name) or list(map(stem, said)) == list(map(stem, name)):
        return 0
    if list(map(vocab.sense, said)) == list(map(vocab.sense, name)) and vocab.concept(said[-1]) not in vocab.MEASURES:
        return SYNONYM
    if len(said) == 1 and stem(said[0]) in (stem(name[0]), stem(name[-1])):
        return LAST_PART if stem(said[0]) == stem(name[-1]) else OTHER_PART
    return None


@lru_cache(maxsize=200_000)
def _column_cost(phrase: Words, name: Words, core: Words, table: Words) -> float | None:
    """Each word must be in the column's name or its table's, and the last one in the column's."""
    if _run_together(phrase) == _run_together(name) or list(map(stem, phrase)) == list(map(stem, name)):
        return 0
    if len(phrase) > 1 and stem(phrase[-1]) == "name" and "name" not in name and "id" not in name:
        return _column_cost(phrase[:-1], name, core, table)  # the "country name" is the country
    if name == ("day",) and list(map(stem, phrase)) == ["day", "week"]:
        return 0
    if phrase[0] in ("is", "has", "no", "per", "by", "number", "count") or (
        phrase[0] in vocab.TALLY and len(phrase) == 1
    ):
        return None
    for key, cost in ((stem, 0.0), (vocab.sense, SYNONYM)):
        said, own, needed, of_table = (set(map(key, each)) for each in (phrase, name, core, table))
        is_its_unit = vocab.concept(phrase[-1]) in vocab.MEASURES and needed <= said  # `close`, in `daily_prices`
        if len(said) < len(phrase) or not said <= own | of_table or not (key(phrase[-1]) in own or is_its_unit):
            continue
        if said <= of_table and said != own and not (name[0] in ("is", "has") and needed <= said):
            continue
        if needed <= said | of_table and (needed & said or needed <= of_table):
            return cost + 0.1 * (not own <= said | of_table)
        if needed & said:
            return cost + (LAST_PART if key(core[-1]) in said else OTHER_PART)
    return None
