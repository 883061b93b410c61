"""A question, tied to the user's data: its terms spelt out, its tables found and its values looked up."""

from dataclasses import dataclass, replace
from datetime import date

from swarm.analyst.data import discovery, values
from swarm.analyst.data.catalog import Catalog, Table
from swarm.analyst.glossary import Glossary
from swarm.analyst.language import asides
from swarm.analyst.language.periods import Calendar
from swarm.analyst.language.tokens import Token
from swarm.analyst.planning import linking
from swarm.analyst.planning.grammar import tables_named_by
from swarm.analyst.planning.linking import Slot
from swarm.analyst.planning.plan import Unanswerable
from swarm.durable.tools import Tools

MAX_PARTIAL_NAMES = 3


@dataclass
class Understood:
    question: str  # as it was asked
    text: str  # with its terms spelt out, and without its asides
    catalog: Catalog
    slots: list[Slot]
    notes: list[str]
    definitions: dict[str, str]
    hints: list[str]  # on how to write the SQL

    @property
    def unknown(self) -> list[Token]:
        return linking.unknown(self.text, self.slots)

    @property
    def named_tables(self) -> list[Table]:
        return list(dict.fromkeys(table for slot in self.slots for table in tables_named_by(slot[0])))


async def understand(tools: Tools, question: str, glossary: Glossary, today: date) -> Understood:
    request = asides.separate(question)
    text, used = asides.expand(request.text, glossary.of("definition") | request.definitions)
    catalog = await discovery.discover(tools, text)
    if not catalog.tables:
        raise Unanswerable("There is no table that you may read. Add one with `swarm load`.")
    now = Calendar(today, glossary.fiscal_start)
    found = await values.find(tools, catalog, text)
    slots = linking.link(text, catalog, found, now)
    if names := [token for token in linking.unknown(text, slots) if token.value][:MAX_PARTIAL_NAMES]:
        for name in names:
            found += await values.containing(tools, catalog, text, name.start, name.end)
        slots = linking.link(text, catalog, found, now)
    for term, meaning in used.items():
        for slot in slots:
            if slot[0].kind == "open" and text.startswith(asides.bracketed(meaning), slot[0].start):
                slot[0] = replace(slot[0], value=term)
    notes = [f"By your definition, {term} means {meaning}." for term, meaning in used.items()]
    notes += ["Your hints on how to write the SQL were not used: see how the question was read."] * bool(request.hints)
    return Understood(question, text, catalog, slots, notes, used, request.hints)
