"""Renders the report as Markdown. Code writes all of it but the summary, and users' text stays text."""

import re
from collections.abc import Iterable, Sequence
from typing import Any

from swarm.analyst.language.words import listing
from swarm.analyst.reporting import cells, facts, market
from swarm.analyst.state import Finding, Passage, State, asked

MAX_TABLE_ROWS = 50

_MODELS_QUERY = (
    "The model wrote the query. It covers the question's names, numbers and operations and joins by keys,"
    " but code cannot tell that it means the same: read it."
)


def escape(text: str) -> str:
    text = re.sub(r"[\\`*\[\]<>|&~]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.replace("\0", "").split()))
    return re.sub(r"^[#+=-](?!\d)", r"\\\g<0>", text)


def doubts(state: State) -> list[str]:
    """Why the report is not verified. None means that it is."""
    if state["failure"]:
        return [state["failure"]]
    if asked(state["parts"], "research") and not state["findings"]:
        return ["No figure was checked against your data."]
    found = [_MODELS_QUERY for each in state["findings"] if each.origin == "model" and not each.problem][:1]
    if not all(finding.has_figures for finding in state["findings"]):
        found.append("The data did not answer all of the question.")
    return found + state["faults"]


def render(state: State, passages: list[Passage], comparisons: list[market.Comparison]) -> str:
    findings, reasons = state["findings"], doubts(state)
    blocks = [f"# {escape(state['question'])}"]
    if findings and all(finding.problem for finding in findings):
        blocks.append("**Not answered.**")
    elif reasons:
        blocks.append(f"**Not verified.** {escape(' '.join(reasons))}")
    elif findings:
        blocks.append("**Verified.** Each figure below was checked against the rows that the query returned.")
    for place, finding in enumerate(findings):
        summary = state["draft"] if state["draft"] and not place else facts.summary(finding)
        blocks.append(escape(summary + " The table has the rest." * facts.has_more(finding)))
    if asked(state["parts"], "research") and not state["failure"]:
        blocks += _research(passages, comparisons, state["research_gaps"], has_figures=bool(findings))
    for finding in findings:
        blocks += _finding(finding)
    if asked(state["parts"], "cluster") and state["status"]:
        blocks += _cluster(state["status"], state["slow_queries"] or {})
    if notes := _notes(state):
        blocks += ["## Notes", "\n".join(f"- {escape(note)}" for note in notes)]
    return "\n\n".join(blocks) + "\n"


def headings(finding: Finding) -> list[str]:
    return [
        f"{name} ({finding.currency})" if role == "money" and finding.currency else name
        for name, role in zip(finding.columns, finding.roles, strict=True)
    ]


def shown_rows(finding: Finding) -> list[list[str]]:
    rows = finding.rows[:MAX_TABLE_ROWS]
    return [[cells.show(finding, place, cell) for place, cell in enumerate(row)] for row in rows]


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [map(escape, columns), ["---"] * len(columns), *(map(escape, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _finding(finding: Finding) -> list[str]:
    if not finding.sql:
        return []
    blocks = ["## The query that was not used" if finding.problem else "## Figures"]
    blocks += [escape(finding.reading)] * bool(finding.reading)
    if finding.has_figures:
        shown = shown_rows(finding)
        blocks.append(_table(headings(finding), shown))
        if finding.truncated or len(shown) < len(finding.rows):
            blocks.append(f"These are the first {len(shown)} of {cells.count_of_rows(finding)} rows.")
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", finding.sql))])
    return [*blocks, f"{fence}sql\n{finding.sql.replace(chr(0), '')}\n{fence}"]


def _research(
    passages: list[Passage], comparisons: list[market.Comparison], gaps: list[str], *, has_figures: bool
) -> list[str]:
    quotes = _sources([(passage.text, passage) for passage in passages[:3]])
    if comparisons:
        blocks = _comparisons(comparisons[:MAX_TABLE_ROWS])
    elif not passages:
        subject = "the market" if has_figures else "it"
        blocks = [f"There is no outside evidence on this in your notes, so this report cannot judge {subject}."]
    elif has_figures:
        lead = "No source gives a growth rate to set beside these figures, so this report cannot judge the market."
        blocks = [f"{lead} They say:", quotes]
    else:
        blocks = [quotes]
    return ["## The market" if has_figures else "## What the sources say", *blocks, *map(escape, gaps)]


def _comparisons(comparisons: list[market.Comparison]) -> list[str]:
    cited = list({figure.sentence: figure for each in comparisons for figure in each.figures}.values())
    numbers = {figure.sentence: number for number, figure in enumerate(cited, 1)}
    months = comparisons[0].months
    rows = [
        [
            each.label,
            f"{each.growth:.1f}%",
            " to ".join(f"{rate:.1f}%" for rate in each.market),
            " to ".join(f"{each.growth - rate:+.1f}" for rate in reversed(each.market)),
            each.verdict,
            ", ".join(dict.fromkeys(str(numbers[figure.sentence]) for figure in each.figures)),
        ]
        for each in comparisons
    ]
    labels_by_verdict: dict[str, list[str]] = {}
    for each in comparisons:
        labels_by_verdict.setdefault(each.verdict, []).append(each.label)
    conclusion = " ".join(f"For {listing(labels)}: {verdict}." for verdict, labels in labels_by_verdict.items())
    conversions = [
        f"{figure.percent:g}% over {figure.months} months is {figure.over(months):.1f}% over {months:g}"
        for figure in cited
        if figure.months != months
    ]
    method = f"Compounded, {' and '.join(dict.fromkeys(conversions))}. " if conversions else ""
    return [
        escape(conclusion),
        _table(["", "our growth", "market", "lead in points", "reading", "source"], rows),
        f"{method}A lead shows what the market does not explain; it does not prove what does.",
        _sources([(figure.sentence, figure.passage) for figure in cited]),
    ]


def _sources(quotes: list[tuple[str, Passage]]) -> str:
    return "\n".join(
        f'{number}. "{escape(text)}" ({escape(", ".join(filter(None, [passage.source, passage.heading])))})'
        for number, (text, passage) in enumerate(quotes, 1)
    )


def _cluster(status: dict[str, Any], slow: dict[str, Any]) -> list[str]:
    blocks = [
        "## The cluster",
        escape(f"The cluster is {status['state']}{': ' * bool(status['reason'])}{status['reason']}."),
        _table(["node", "state"], [(node["address"], "up" if node["live"] else "down") for node in status["nodes"]]),
    ]
    rows = [(each["query"], f"{each['seconds']:.1f}", "running") for each in slow.get("running", [])]
    rows += [(each["query"], f"{each['mean_seconds']:.1f}", f"{each['calls']} calls") for each in slow.get("past", [])]
    blocks.append(_table(["slow query", "seconds", "when"], rows) if rows else "No slow queries were seen.")
    return blocks + list(map(escape, dict.fromkeys(status["unknown"] + slow.get("unknown", []))))


def _notes(state: State) -> list[str]:
    notes = [note for finding in state["findings"] for note in finding.notes]
    if state["status"] and state["status"]["state"] == "degraded":
        notes.insert(0, f"The cluster is degraded: {state['status']['reason']}. The remaining nodes answered.")
    if reason := state.get("missed_deadline"):
        notes.append(f"{reason} Code wrote the summary.")
    elif state["rejections"] and not state["draft"]:
        notes.append("The critic rejected each of the model's drafts, so code wrote the summary.")
    return list(dict.fromkeys(notes))
