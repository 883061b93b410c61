"""Says in plain words what a plan computes."""

from dataclasses import dataclass
from decimal import Decimal

from swarm.analyst.data.catalog import Column
from swarm.analyst.language.words import listing
from swarm.analyst.planning import headings
from swarm.analyst.planning import plan as p

_TESTS = {">": "is above", "<": "is below", ">=": "is at least", "<=": "is at most", "like": "is like"}


def in_words(plan: p.Plan, dates: p.Dates) -> str:
    say = _Speaker(dates, qualifies=bool(plan.links))
    figures = [column for column in plan.columns if column not in plan.groups]
    text = listing([say.of(each) for each in p.find(p.Growth, figures) or figures])
    if plan.groups:
        shown = [group for group in plan.groups if group in plan.columns]
        # A key that is not shown only tells namesakes apart, unless no name is shown either.
        unnamed = [g for g in p.find(Column, plan.groups) if g in plan.groups and not set(g.table.labels) & set(shown)]
        text += f", for each {listing(list(map(say.of, dict.fromkeys([*shown, *unnamed]))))}"
    if not plan.aggregates:
        text = f"each different {text}" if plan.is_distinct else f"the {text}"
    if not plan.links:
        text += f", in table {plan.subject.name}"
    if plan.conditions:
        text += f", where {say.all_of(plan.conditions)}"
    sentences = [text[0].upper() + text[1:]]
    if plan.having:
        sentences.append(f"Only those where {say.all_of(plan.having)}")
    for key, high in plan.order[:1]:
        within = f" within each {listing([say.of(g) for g in plan.within if g in plan.columns])}" * bool(plan.within)
        size = "one" if plan.limit == 1 else plan.limit
        top = f"The {size} with the {'highest' if high else 'lowest'} {headings.of(key)}{within}"
        order = f"In {'falling' if high else 'rising'} order of {headings.of(key)}"
        sentences.append(top + ", and any that tie" * plan.keeps_ties if plan.limit else order)
    if plan.counts_its_rows:
        sentences.append("The answer is how many there are")
    if plan.links:
        joined = listing([f"{link}{'' if link.is_declared else ' (inferred)'}" for link in plan.links])
        unmatched = "count as zero" if plan.keeps_empty_groups else "are left out"
        sentences.append(f"Tables are linked by {joined}; rows with no match {unmatched}")
    return ". ".join(sentences) + "."


@dataclass
class _Speaker:
    dates: p.Dates
    qualifies: bool

    def of(self, part: object) -> str:
        match part:
            case Column():
                return str(part) if self.qualifies else part.name
            case Decimal():
                return f"{part:f}"
            case p.Grain(column, unit) if column.words == (unit,):
                return self.of(column)
            case p.Grain(column, unit):
                return f"{'day of the week (1 is Monday)' if unit == 'weekday' else unit} of {self.of(column)}"
            case p.Arithmetic(operator, left, right):
                sides = [f"({self.of(s)})" if isinstance(s, p.Arithmetic) else self.of(s) for s in (left, right)]
                return f" {headings.OPERATORS[operator]} ".join(sides)
            case p.Aggregate(function, table, operand, conditions):
                if function != "count":
                    text = f"the {'sum' if function == 'sum' else headings.FUNCTIONS[function]} of {self.of(operand)}"
                else:
                    text = f"the number of {f'different {self.of(operand)}' if operand else f'rows of {table.name}'}"
                return f"{text} (where {self.all_of(conditions)})" if conditions else text
            case p.Growth(p.Window(_, figure, along, _, size), _):
                step = f"{size} {headings.of(along or figure)}{'s' * (size > 1)}"
                return f"{self.of(figure)}, with its change and its growth in percent from {step} before"
            case p.Growth(earlier, later):
                return f"the growth in percent from {self.of(earlier)} to {self.of(later)}"
            case p.Percentage(share, p.Window(within=within)):
                groups = f"the groups of the same {self.of(within[0])}" if within else "all groups"
                return f"{headings.of(share)} as a percentage of the sum over {groups}"
            case p.Percentage(share, whole):
                return f"{self.of(share)} as a percentage of {self.of(whole)}"
            case p.Window("moving", figure, along, _, size):
                return f"its average over those of the last {size} {headings.of(along or figure)}s that have rows"
            case p.Window(within=within):
                return f"its {headings.of(part)}" + "".join(f" within each {self.of(group)}" for group in within[:1])
            case p.Combination(parts):
                return f"pairs of {listing(list(map(self.of, parts)))}"
            case p.Lookup(column, conditions):
                return f"the {self.of(column)} of a row (where {self.all_of(conditions)})"
            case p.Overall(figure):
                return f"{self.of(figure)} over the whole table"
        return str(part).lower() if isinstance(part, bool) else f"'{part}'"

    def all_of(self, conditions: tuple[p.Condition, ...]) -> str:
        return " and ".join(map(self.condition, conditions))

    def condition(self, part: p.Condition) -> str:
        match part:
            case p.Test(operand, "known"):
                return f"{self.of(operand)} is filled in"
            case p.Test(operand, operator, values):
                subject = headings.of(operand) if p.is_aggregated(operand) else self.of(operand)
                return f"{subject} {_TESTS.get(operator, 'is')} {listing(list(map(self.of, values)), 'or')}"
            case p.During(column):
                return f"{self.of(column)} is {self.dates[part]}"
            case p.Not(p.Exists() as inner):
                return self.condition(inner).replace("there is a", "there is no", 1)
            case p.Not(p.Test(operand, "in", (p.Lookup() as rows,))):
                return f"{self.of(operand)} is not {self.of(rows).replace(' a row ', ' any row ', 1)}"
            case p.Not(p.Either(conditions)):
                return "neither " + " nor ".join(map(self.condition, conditions))
            case p.Not(inner):
                return self.condition(inner).replace(" is ", " is not ", 1)
            case p.Either(conditions):
                return f"(either {' or '.join(map(self.condition, conditions))})"
        assert isinstance(part, p.Exists)
        where = f" (where {_Speaker(self.dates, qualifies=True).all_of(part.conditions)})" * bool(part.conditions)
        *between, last = (table.name for table in part.stops)
        return f"there is a linked row in {last}{f' by way of {listing(between)}' if between else ''}{where}"
