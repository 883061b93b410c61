"""A question as a list of tokens, which rules rewrite until only a plan's parts are left."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from swarm.analyst.data.catalog import Catalog, Column, Table
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning.plan import Inexpressible, tables_of

Rule = Callable[..., Sequence[Token] | Token | None]

JOIN_COST = 0.55


@dataclass
class Reading:
    """One way to read each phrase of a question, on its way to a plan."""

    question: str
    tokens: list[Token]
    catalog: Catalog
    cost: float = 0
    notes: list[str] = field(default_factory=list)

    def rewrite(self, pattern: str, rule: Rule) -> None:
        """`pattern` is a regular expression over kinds. The rule gets the tokens, and returns None to leave them."""
        place = 0
        while place < len(self.tokens):
            match = _compiled(pattern).match("".join(f"<{token.kind}>" for token in self.tokens[place:]))
            size = match[0].count("<") if match else 0
            result = rule(self, *self.tokens[place : place + size]) if size else None
            if result is None:
                place += 1
            else:
                made = [result] if isinstance(result, Token) else list(result)
                self.tokens[place : place + size] = made
                place += len(made) >= size

    def forbid(self, pattern: str, reason: str, when: Callable[..., object] = lambda *_: True) -> None:
        """Rules the reading out if it has such tokens. `when` gets them as a rule would."""
        self.rewrite(pattern, lambda reading, *tokens: require(not when(reading, *tokens), reason))

    def all(self, *kinds: str) -> list[Token]:
        return [token for token in self.tokens if token.kind in kinds]

    def take(self, *kinds: str) -> list[Token]:
        taken = self.all(*kinds)
        self.tokens = [token for token in self.tokens if token.kind not in kinds]
        return taken

    def retire(self, *tokens: Token) -> None:
        """For a token that a rule has used from afar. It keeps its place, so that the rule's own match stays put."""
        self.tokens = [replace(token, kind="filler", value=None) if token in tokens else token for token in self.tokens]

    def before(self, token: Token, *skipped: str) -> Token:
        earlier = self.tokens[: self.tokens.index(token)]
        return next((each for each in reversed(earlier) if each.kind not in skipped), Token("start"))

    def after(self, token: Token, *skipped: str) -> Token:
        later = self.tokens[self.tokens.index(token) + 1 :]
        return next((each for each in later if each.kind not in skipped), Token("stop"))

    def gap(self, first: Token, second: Token) -> str:
        """The words between two tokens."""
        return self.question[first.end : second.start].strip().lower()

    def says(self, pattern: str) -> bool:
        return bool(re.search(rf"\b(?:{pattern})\b", self.question, re.IGNORECASE))

    @property
    def tables(self) -> list[Table]:
        return list(dict.fromkeys(table for token in self.tokens for table in tables_named_by(token)))


def tables_named_by(token: Token) -> list[Table]:
    return [token.value] if token.kind == "table" else tables_of(token.value)


def merged(kind: str, value: Any, *tokens: Token) -> Token:
    ordered = sorted(tokens, key=lambda token: token.start)
    return Token(kind, value, " ".join(token.text for token in ordered), ordered[0].start, ordered[-1].end)


def is_quantity(token: Token) -> bool:
    """Whether it is something to add up or to rank by, rather than to group by."""
    return token.kind == "figure" or (token.kind == "column" and getattr(token.value, "is_measure", True))


def is_plural(token: Token) -> bool:
    return bool(re.search(r"(?<![su'])s$|people|children", token.text, re.IGNORECASE))


def is_of_a_number(superlative: Token) -> bool:
    """ "The most orders" are counted, and "the biggest orders" are not."""
    return superlative.text.lower() in ("most", "fewest", "least")


def column_of(token: Token) -> Column | None:
    return token.value if token.kind == "column" and isinstance(token.value, Column) else None


def is_date(token: Token) -> bool:
    return token.kind == "column" and getattr(token.value, "is_time", False)


def is_dated_verb(token: Token) -> bool:
    """ "Hired" only says which date is meant."""
    return is_date(token) and (token.text.endswith(("ed", " up")) or token.text.lower() in ("paid", "due", "sent"))


def require(holds: object, otherwise: str) -> None:
    if not holds:
        raise Inexpressible(otherwise)


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(re.sub(r"[a-z_]+", r"(?:<\g<0>>)", pattern).replace(" ", ""))
