"""Judges the draft from the question, the draft and the evidence alone, in code, and records its reasons."""

from datetime import date

from langgraph.types import Command

from swarm.analyst.reporting import checking, market
from swarm.analyst.state import Evidence, Review, State, asked

MAX_RETURNS = 2


async def critic(state: Evidence) -> Command[str]:
    draft, findings = state["draft"], state["findings"]
    objections = checking.objections(draft, findings[0]) if draft else []
    faults = [fault for finding in findings for fault in checking.recompute(finding)]
    update: State = {"faults": faults, "unanswered": _unanswered(state)}
    if draft:
        update["reviews"] = [*state["reviews"], Review(draft=draft, objections=objections)]
    if not objections:
        verdict = " ".join(faults) or ("the draft agrees with the rows" if draft else "the figures agree with the rows")
        lines = [verdict if any(each.has_figures for each in findings) else "no figures to check"]
        lines += [f"not answered: {part}" for part in update["unanswered"]]
        return Command(goto="reporter", update=update | {"progress": [f"critic: {line}" for line in lines]})

    update |= {"rejections": state["rejections"] + 1, "progress": [f"critic: rejected. {' '.join(objections)}"]}
    is_repeated = any(review.draft == draft for review in state["reviews"])
    if state["rejections"] < MAX_RETURNS and not is_repeated:
        return Command(goto="analyst", update=update)
    # A wrong draft never ships. Without one, the report states the rows in code's own sentences.
    return Command(goto="reporter", update=update | {"draft": None})


def _unanswered(state: Evidence) -> list[str]:
    """Whether the market explains a figure follows only from a cited rate that can be set beside it."""
    findings, research = state["findings"], asked(state["parts"], "research")
    passages, comparisons = market.weigh(state, date.today())
    is_supported = comparisons if findings else passages
    data = [each.question for each in findings if not each.has_figures] if findings else asked(state["parts"], "data")
    return data + ([] if is_supported else research)
