"""Rewrites a follow-up, such as "and in 2024?", as a question that stands by itself."""

import re

from swarm.analyst.language.tokens import Token
from swarm.analyst.language.words import listing
from swarm.analyst.planning.grammar import is_quantity
from swarm.analyst.planning.linking import Slot
from swarm.analyst.planning.plan import Unanswerable
from swarm.analyst.state import Finding

MAX_REFERENTS = 10

_LEAD_IN = re.compile(r"(?:(?:and|but|now|ok|so|only|just|same|what about|how about|instead)\b[, ]*)+", re.IGNORECASE)
_PRONOUN = re.compile(r"\b(?:its|their|(?:of |for )?(?:those|these|them)|they|it|he|she|his|her)\b", re.IGNORECASE)
_OPENS_A_FRAGMENT = re.compile(
    r"(?:in|for|by|per|excluding|without|except|break (?:it|that) down)\b[^,]*$", re.IGNORECASE
)


def may_be_one(text: str) -> bool:
    return bool(_LEAD_IN.match(text) or _OPENS_A_FRAGMENT.match(text) or points_back(text))


def points_back(text: str) -> bool:
    """ "Their" in "customers and their orders" points at nothing outside the question."""
    pronoun = _PRONOUN.search(text)
    return bool(pronoun) and not re.search(
        r"(?<!many )\b(?!does)\w{3,}s\b|\beach\b", text[: pronoun.start() if pronoun else 0]
    )


def fragment_of(text: str) -> str:
    lead_in = _LEAD_IN.match(text)
    text = re.sub(
        r"(?i)\b(?:break|split) (?:it|that) (?:down |up )?|\binstead\b", "", text[lead_in.end() if lead_in else 0 :]
    )
    return text.strip(" ?.!")


def with_referents(fragment: str, earlier: Finding, earlier_slots: list[Slot], slots: list[Slot]) -> str:
    """A pronoun stands for the names in the last answer, or else for those in the last question."""
    places = [place for place, role in enumerate(earlier.roles) if role == "label"]
    names = [" ".join(f'"{row[place]}"' for place in places) for row in earlier.rows if places]
    if any(not isinstance(row[place], str) for row in earlier.rows for place in places):
        names = [f"{earlier.columns[places[0]]} {listing([str(row[places[0]]) for row in earlier.rows])}"]
    names = names or [f'"{token.text}"' for token in _of_class(earlier_slots, "value")]
    if (
        not names
        or len(earlier.rows) > MAX_REFERENTS
        or any(name.count('"') not in (0, 2, 2 * len(places)) for name in names)
    ):
        raise Unanswerable("It is not clear what the question points back to. Ask it in full.")
    text = f"{' '.join(_PRONOUN.sub('', fragment).split())} for {listing(names)}"
    periods = [] if _of_class(slots, "period") else _of_class(earlier_slots, "period")
    return " ".join([text, *(f"in {token.text}" for token in periods[:1])]) + "?"


def spliced(fragment: str, slots: list[Slot], earlier: str, earlier_slots: list[Slot]) -> str:
    """Each phrase takes the place of the earlier one of its class. What has no such place is added at the end."""
    edits, added = {}, fragment
    for slot in reversed(slots):
        new = slot[0]
        columns = {str(token.value.operand) for token in slot if token.kind == "value"}
        olds = [
            old[0]
            for old in earlier_slots
            if _class(new) and _class(old[0]) == _class(new)
            if not columns or columns & {str(token.value.operand) for token in old if token.kind == "value"}
        ]
        is_negated = any(each[0].kind == "not" for each in slots)
        if len(olds) == 1 and not is_negated and (olds[0].start, olds[0].end) not in edits:
            edits[olds[0].start, olds[0].end] = fragment[new.start : new.end]
            added = added[: new.start] + " " * (new.end - new.start) + added[new.end :]
    for (start, end), text in sorted(edits.items(), reverse=True):
        earlier = earlier[:start] + text + earlier[end:]
    is_spent = all(s[0].kind in ("filler", "ask", "by", "each", "to") or added[s[0].start] == " " for s in slots)
    return " ".join([earlier.rstrip(" ?.!"), *added.split() * (not is_spent)]) + "?"


def _class(token: Token) -> str | None:
    if token.kind in ("table", "column", "grain"):
        return "quantity" if is_quantity(token) else "thing"
    return token.kind if token.kind in ("period", "value", "number", "top", "most", "aggregate", "growth") else None


def _of_class(slots: list[Slot], wanted: str) -> list[Token]:
    return [slot[0] for slot in slots if _class(slot[0]) == wanted]
