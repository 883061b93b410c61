"""Whether the market explains our growth: a calculation on figures quoted from the user's notes."""

import re
from datetime import date
from typing import NamedTuple

from swarm.analyst.language import clauses, periods, words
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.reporting import cells
from swarm.analyst.state import Evidence, Finding, Passage, asked

DAYS_PER_MONTH = 365.25 / 12

_PERCENT = r"(?<![\w.,])(?P<percent>[-+]?\d+(?:\.\d+)?)\s*(?:%|percent\b|per cent\b)"
_MOVE = rf"\b(?P<move>{'|'.join(vocab.RISE | vocab.FALL | {'up', 'down'})})\b"
_BETWEEN = (
    "by|at|of|is|was|a|an|about|around|roughly|nearly|only|just|some|rate|annual|annually|yearly|estimated|expected"
    r"|forecast|to be|strongly|slowly|steadily|this year|last year|in \d{4}|for \d{4}"
)
# A percentage counts only where a word for growth or decline governs it.
_RATES = [
    re.compile(rf"{_MOVE}:?(?: (?:{_BETWEEN}))* {_PERCENT}", re.IGNORECASE),
    re.compile(rf"{_PERCENT}(?: (?:annual|yearly|market))? {_MOVE}", re.IGNORECASE),
]
_SPANS = [(6, r"six[- ]months?|6[- ]months?|half|\bH[12]\b"), (3, r"quarter|\bQ[1-4]\b"), (1, r"(?:a|per|each) month")]
_YEARLY = r"year[- ]o(?:n|ver)[- ]year|\byoy\b|annual|(?:a|per) year\b"
_PLACE = re.compile(r"\b(?:[Ii]n|[Aa]cross|for) (?:the )?([A-Z][\w-]+)|\b([A-Z][\w-]+)(?: [A-Z]\w+)? (?:market|sector)")
_ABOUT_A_MARKET = vocab.MARKET | {"spending", "demand"}
_NOT_ITS_GROWTH = {"share", "our", "we", "churn", "prices", "not"}


class Figure(NamedTuple):
    percent: float
    months: int
    sentence: str
    passage: Passage
    years: set[int]

    def over(self, months: float) -> float:
        return float(((1 + self.percent / 100) ** (months / self.months) - 1) * 100)


class Comparison(NamedTuple):
    label: str
    growth: float
    figures: list[Figure]
    months: float

    @property
    def market(self) -> list[float]:
        """The lowest and highest that the notes give for the same length of time."""
        rates = [round(figure.over(self.months), 1) for figure in self.figures]
        return sorted({min(rates), max(rates)})

    @property
    def verdict(self) -> str:
        verdicts = {_verdict(self.growth, market) for market in self.market}
        return verdicts.pop() if len(verdicts) == 1 else "the notes disagree too much to tell"


def _verdict(growth: float, market: float) -> str:
    if abs(growth - market) < 0.5:
        return "in line with the market, which explains it"
    if growth < market:
        return "behind the market, which more than explains it" if growth > 0 else "behind the market: our own result"
    if growth - market > abs(market):
        return "mostly our own work, not the market"
    return "mostly the market, with some lead of our own"


def relevant(passages: list[Passage], findings: list[Finding]) -> list[Passage]:
    """Notes that were loaded for one table say nothing about another."""
    tables = {table for finding in findings for table in finding.tables}
    return [each for each in passages if each.only_table is None or each.only_table in tables or not findings]


def weigh(evidence: Evidence, today: date) -> tuple[list[Passage], list[Comparison]]:
    """The passages that bear on the findings, and the first growth that can be set beside the market's."""
    findings, question = evidence["findings"], " ".join(asked(evidence["parts"], "research"))
    passages = relevant(evidence["passages"], findings)
    return passages, next(filter(None, (compare(finding, passages, question, today) for finding in findings)), [])


def compare(finding: Finding, passages: list[Passage], question: str, today: date) -> list[Comparison]:
    """Empty when the finding is no growth rate, or the notes give no figure that fits it."""
    if not finding.compared:
        return []
    earlier, later = finding.compared
    months = round((later.start - earlier.start).days / DAYS_PER_MONTH, 1)
    months = round(months) if months >= 0.9 and abs(months - round(months)) < 0.15 else months
    topic = clauses.topic(question)
    figures = [figure for passage in passages for figure in _figures(passage, topic, today)]
    asked_years = {phrase.fixed.start.year for phrase in periods.find(question, today)[0] if phrase.fixed}
    measured_years = {later.start.year, (later.end - periods.DAY).year}
    figures = [f for f in figures if f.years & asked_years] or [
        f for f in figures if not f.years or f.years & measured_years
    ]
    general = [figure for figure in figures if not _names_a_place(figure.sentence, topic)]

    comparisons = []
    for row in finding.rows:
        label = cells.label(finding, row) or "All rows"
        own = [f for f in figures if re.search(rf"(?<!\w){re.escape(label)}(?!\w)", f.sentence)]
        if row[-1] is not None and (own or general):
            comparisons.append(Comparison(label, float(row[-1]), own or general, months))
    return comparisons


def _figures(passage: Passage, topic: list[str], today: date) -> list[Figure]:
    context = {word.stem for word in words.split(f"{passage.heading} {passage.text}")}
    if topic and not context.intersection(topic):
        return []
    figures = []
    for sentence in words.sentences(passage.text):
        said = words.split(sentence)
        lower = {word.lower.removesuffix("'s") for word in said}
        match = _RATES[0].search(sentence) or _RATES[1].search(sentence)
        if not match or not lower & _ABOUT_A_MARKET or lower & _NOT_ITS_GROWTH:
            continue
        others = clauses.topic(sentence, named=False)
        if topic and others and not {word.stem for word in said}.intersection(topic):
            continue  # another market's
        percent = float(match["percent"])
        percent = -abs(percent) if match["move"].lower() in vocab.FALL | {"down"} else percent
        spans = (months for months, pattern in _SPANS if re.search(pattern, sentence, re.IGNORECASE))
        months = 12 if re.search(_YEARLY, sentence, re.IGNORECASE) else next(spans, 12)
        years = [phrase.fixed.start.year for phrase in periods.find(sentence, today)[0] if phrase.fixed]
        if percent > -100:
            figures.append(Figure(percent, months, sentence, passage, set(years[:1])))
    return figures


def _names_a_place(sentence: str, topic: list[str]) -> bool:
    names = {name for match in _PLACE.findall(sentence) for name in match if name and not re.match(r"[QH]\d", name)}
    plain = words.FILLER | {"global", "worldwide", "world", "b2b"}
    return any(name.lower() not in plain and words.stem(name) not in topic for name in names)
