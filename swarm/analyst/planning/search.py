"""Finds the plans that a question's phrases allow, the most natural first."""

from collections.abc import Sequence
from typing import NamedTuple

from swarm.analyst.data.catalog import Catalog, Table
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import doubts
from swarm.analyst.planning.assembly import assemble
from swarm.analyst.planning.grammar import JOIN_COST, Reading, tables_named_by
from swarm.analyst.planning.linking import Slot
from swarm.analyst.planning.plan import Ambiguous, Inexpressible, Plan

MAX_READINGS = 250
CLOSE_CALL = 0.09  # plans that cost no more apart than this are equally good readings
MAX_DETOUR = 2.2  # a reading that costs this much more than the cheapest has twisted the words to fit


class _Partial(NamedTuple):
    tokens: tuple[Token, ...] = ()
    tables: frozenset[Table] = frozenset()
    cost: float = 0
    strain: float = 0  # the cost of the phrases that are used, without that of the verbs that are passed over

    @property
    def estimate(self) -> float:
        return self.cost + JOIN_COST * (len(self.tables) - 1)

    def extended(self, token: Token) -> _Partial:
        kept = (token,) * (token.kind != "filler")
        tables = self.tables.union(tables_named_by(token))
        return _Partial(self.tokens + kept, tables, self.cost + token.cost, self.strain + token.cost * len(kept))


def best_plans(question: str, slots: Sequence[Slot], catalog: Catalog) -> list[Plan]:
    """Those that are about equally good. Raises `Inexpressible` if there is none."""
    partials = [_Partial()]
    for slot in slots:
        extended = (partial.extended(token) for partial in partials for token in slot)
        partials = sorted(extended, key=lambda partial: partial.estimate)[:MAX_READINGS]
    outcomes: list[tuple[float, Plan | Ambiguous]] = []
    reasons = []
    for partial in (partial for partial in partials if partial.strain <= partials[0].strain + MAX_DETOUR):
        notes = [token.note for token in partial.tokens if token.note]
        reading = Reading(question, list(partial.tokens), catalog, partial.cost, notes)
        try:
            plan = assemble(reading)
            doubt = next(doubts.about(plan, Reading(question, list(partial.tokens), catalog)), None)
            outcomes.append((reading.cost, Ambiguous(doubt) if doubt else plan))
        except Ambiguous as choice:
            outcomes.append((partial.estimate + 0.5, choice))
        except Inexpressible as reason:
            reasons.append(reason)
    if not outcomes:
        raise reasons[0]
    outcomes.sort(key=lambda outcome: outcome[0])
    cheapest, first = outcomes[0]
    if isinstance(first, Ambiguous):
        raise first
    close = [plan for cost, plan in outcomes if cost <= cheapest + CLOSE_CALL and isinstance(plan, Plan)]
    return list(dict.fromkeys(close))
