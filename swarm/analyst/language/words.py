"""Words, their stems, and numbers."""

import re
from functools import lru_cache
from importlib.resources import files
from typing import NamedTuple

import snowballstemmer

_WORD = re.compile(r"\d+(?:[.,]\d+)*(?!\w)|\w+(?:'\w+)?")
_SMALL_NUMBERS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
    " eighteen nineteen twenty"
)
NUMBER_WORDS = {word: value for value, word in enumerate(_SMALL_NUMBERS.split())} | {
    "thirty": 30,
    "forty": 40,
    "fifty": 50,
    "sixty": 60,
    "ninety": 90,
    "trio": 3,
}
# Words that ask for nothing by themselves. Any other word in a question must be accounted for.
FILLER = frozenset(files("swarm.analyst.language").joinpath("filler.txt").read_text().split())


class Word(NamedTuple):
    text: str
    start: int
    is_name: bool  # capitalised, though no sentence begins here

    @property
    def end(self) -> int:
        return self.start + len(self.text)

    @property
    def lower(self) -> str:
        return self.text.lower()

    @property
    def stem(self) -> str:
        return stem(self.text)

    @property
    def integer(self) -> int | None:
        return int(self.text) if self.text.isdecimal() and len(self.text) < 20 else NUMBER_WORDS.get(self.lower)


def split(text: str) -> list[Word]:
    def is_name(match: re.Match[str]) -> bool:
        before = text[: match.start()].rstrip(" \t\"'(*")
        return match[0] != match[0].lower() and match[0] != "I" and bool(before) and before[-1] not in ".?!:;\n"

    text = text.replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")
    return [Word(match[0], match.start(), is_name(match)) for match in _WORD.finditer(text)]


@lru_cache(maxsize=10_000)
def stem(word: str) -> str:
    return str(snowballstemmer.stemmer("english").stemWord(word.lower()))


def name_parts(identifier: str) -> list[str]:
    """`UnitPrice` and `unit_price` are both unit, price."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z0-9])(?=[A-Z])", " ", identifier).lower())


def sentences(text: str) -> list[str]:
    return [
        part.strip()
        for part in re.split(r"(?<=[.!?])(?<!\d\.)(?<![A-Z]\.)\s+|(?<=\d\.)\s+(?=[A-Z])|\n+", text)
        if part.strip()
    ]


def blank(text: str, start: int, end: int) -> str:
    """Hides a part that has been understood, and keeps the places of the rest."""
    return text[:start] + "~" * (end - start) + text[end:]
