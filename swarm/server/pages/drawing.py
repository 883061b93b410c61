"""Lays out a run's execution graph and its timeline. A long run is folded until it fits on a screen or two."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from itertools import batched, pairwise
from typing import NamedTuple

from swarm.lineage.graph import Json
from swarm.server.pages.formats import counted
from swarm.server.pages.traces import STEP_KINDS, Nodes, title

MAX_CARDS = 24
MAX_ABREAST = 3
WIDTH, HEIGHT, GAP_X, GAP_Y, MARGIN = 232, 46, 20, 22, 6
DETOUR = 26  # of an edge that goes around the cards

_CALLS = {"model": "model call", "mcp": "tool call", "tool": "tool call", "function": "call"}
_UNSAID = ("route", "store")


@dataclass(eq=False)
class Card:
    steps: list[Json]
    note: str = ""
    tone: str = "good"
    row: int = 0
    column: int = 0

    @property
    def label(self) -> str:
        names = list(dict.fromkeys(map(title, self.steps)))
        return names[0] if len(names) == 1 else f"{names[0]} … {names[-1]}"

    @property
    def ms(self) -> float:
        return sum(step.get("ms", 0) for step in self.steps)

    @property
    def x(self) -> int:
        return MARGIN + self.column * (WIDTH + GAP_X)

    @property
    def y(self) -> int:
        return MARGIN + self.row * (HEIGHT + GAP_Y)


class Bar(NamedTuple):
    step: Json
    start: float  # percentages of the run's working time
    length: float
    tone: str


class Drawing:
    def __init__(self, trace: Json) -> None:
        self.nodes = Nodes(trace)
        self.steps = self.nodes.roots
        flagged = [each["node"] for each in trace["summary"]["anomalies"] if each["node"] in self.nodes.by_id]
        self.unusual = {self.nodes.root_of(self.nodes.by_id[each])["id"] for each in flagged}
        # A session has no supersteps, so each of its steps is a turn of its own.
        self._turns = {
            step["id"]: place if step["kind"] == "session" else step["step"] for place, step in enumerate(self.steps)
        }
        self.cards = [Card(steps) for steps in self._folded()]
        self.is_folded = len(self.cards) < len(self.steps)
        for card in self.cards:
            card.note, card.tone = self._note(card), self._tone(card.steps)
        links = self._links()
        self._place(links)
        self.paths = [self._path(*link) for link in links]
        self.width = max((card.x for card in self.cards), default=0) + WIDTH + DETOUR + 2 * MARGIN
        self.height = max((card.y for card in self.cards), default=0) + HEIGHT + MARGIN

    def card_of(self, step: Json) -> Card | None:
        return next((card for card in self.cards if step in card.steps), None)

    def timeline(self) -> tuple[float, list[tuple[Card, list[Bar]]]]:
        """The working time, and a lane for each card. A superstep lasts as long as its slowest step."""
        lengths: defaultdict[int, float] = defaultdict(float)
        for step in self.steps:
            lengths[self._turn(step)] = max(lengths[self._turn(step)], step.get("ms", 0))
        starts, total = {}, 0.0
        for turn in sorted(lengths):
            starts[turn], total = total, total + lengths[turn]

        thinnest = 0.4 if len(self.steps) < 100 else 0.05

        def bar(step: Json) -> Bar:
            start, length = (round(100 * ms / total, 2) for ms in (starts[self._turn(step)], step["ms"]))
            return Bar(step, min(start, 99.6), max(length, thinnest), self._tone([step]))

        return total, [(card, [bar(step) for step in card.steps if step.get("ms")]) for card in self.cards if card.ms]

    def _turn(self, step: Json) -> int:
        return int(self._turns[step["id"]])

    def _folded(self) -> list[list[Json]]:
        """First the copies of a fan-out, then the turns of a loop, then stretches of a long chain."""
        copies = Counter((self._turn(step), step["name"]) for step in self.steps)
        groups = _grouped(
            self.steps, lambda s: key if copies[key := (self._turn(s), s["name"])] > MAX_ABREAST else s["id"]
        )
        if len(groups) > MAX_CARDS:
            groups = _grouped(self.steps, lambda step: step["name"])
        if len(groups) > MAX_CARDS:
            size = -(-len(groups) // (MAX_CARDS // 2))
            groups = [[step for group in some for step in group] for some in batched(groups, size)]
        return groups

    def _note(self, card: Card) -> str:
        calls = [call for step in card.steps for call in self.nodes.calls(step) if call["kind"] not in _UNSAID]
        kinds = Counter(map(_kind_of_call, calls))
        trouble = [step["status"] for step in card.steps if step["status"] != "ok"][:1]
        parts = [counted(len(card.steps), "step")] * (len(card.steps) > 1) + trouble
        parts += [counted(count, kind) for kind, count in kinds.most_common(2)]
        if not parts and (wrote := list(card.steps[0]["wrote"])):
            parts = [f"wrote {wrote[0]}" if len(wrote) == 1 else f"wrote {len(wrote)} fields"]
        return " · ".join(parts)

    def _tone(self, steps: Collection[Json]) -> str:
        statuses = {step["status"] for step in steps}
        if statuses & {"error", "rejected"}:
            return "bad"
        if statuses != {"ok"} or any(step["id"] in self.unusual for step in steps):
            return "warn"
        return "good" if any(step["kind"] in ("step", "session") for step in steps) else "plain"

    def _links(self) -> list[tuple[Card, Card]]:
        card_of = {step["id"]: card for card in self.cards for step in card.steps}
        led_to = [(edge["from"], edge["to"]) for edge in self.nodes.edges if "field" not in edge]
        led_to += pairwise(step["id"] for step in self.steps if step["kind"] == "session")
        # A deferred step waited for every branch, but only the last to end is on record as having led to it.
        # The others are joined to the first step that read what they wrote.
        loose = card_of.keys() - {start for start, _ in led_to}
        readers = sorted(
            (edge for edge in self.nodes.edges if edge["to"] in card_of), key=lambda edge: self._turns[edge["to"]]
        )
        led_to += {edge["from"]: edge["to"] for edge in reversed(readers) if edge["from"] in loose}.items()
        links = dict.fromkeys((card_of[a], card_of[b]) for a, b in led_to if a in card_of and b in card_of)
        return [(a, b) for a, b in links if a is not b or len({step["name"] for step in a.steps}) == 1]

    def _place(self, links: Sequence[tuple[Card, Card]]) -> None:
        """A card goes under the first that led to it, if that column is free."""
        rows: defaultdict[int, list[Card]] = defaultdict(list)
        for card in self.cards:
            rows[self._turn(card.steps[0])].append(card)
        placed: set[Card] = set()
        for row, turn in enumerate(sorted(rows)):
            wanted = {
                card: min((a.column for a, b in links if b is card and a in placed), default=0) for card in rows[turn]
            }
            free = 0
            for card in sorted(rows[turn], key=lambda card: (wanted[card], card.label)):
                card.row, card.column = row, max(wanted[card], free)
                free = card.column + 1
            placed.update(rows[turn])

    def _path(self, a: Card, b: Card) -> str:
        is_blocked = any(card.column == a.column and a.row < card.row < b.row for card in self.cards)
        if a.row < b.row and not is_blocked:
            x1, x2, y2 = a.x + WIDTH // 2, b.x + WIDTH // 2, b.y - 2
            bend = y2 - GAP_Y // 2 - 1
            if x1 == x2:
                return f"M{x1} {a.y + HEIGHT}V{y2}"
            turn = 6 if x2 > x1 else -6
            return f"M{x1} {a.y + HEIGHT}V{bend - 6}q0 6 {turn} 6H{x2 - turn}q{turn} 0 {turn} 6V{y2}"
        between = [card for card in self.cards if min(a.row, b.row) <= card.row <= max(a.row, b.row)]
        side = max(card.x for card in between) + WIDTH + DETOUR
        y1, y2 = a.y + HEIGHT // 2 + 8, b.y + HEIGHT // 2 - 8
        turn = 6 if y2 > y1 else -6
        x2 = b.x + WIDTH + (6 if len(b.steps) > 1 else 2)
        return f"M{a.x + WIDTH} {y1}H{side - 6}q6 0 6 {turn}V{y2 - turn}q0 {turn} -6 {turn}H{x2}"


def _kind_of_call(call: Json) -> str:
    if call["kind"] in STEP_KINDS:
        return "inner step"
    is_query = isinstance(call.get("input"), dict) and "sql" in call["input"]
    return "query" if is_query else str(_CALLS.get(call["kind"], call["kind"]))


def _grouped(steps: Sequence[Json], key: Callable[[Json], Hashable]) -> list[list[Json]]:
    groups: defaultdict[Hashable, list[Json]] = defaultdict(list)
    for step in steps:
        groups[key(step)].append(step)
    return list(groups.values())
