"""Answers each part that needs data, from the live schema: by a typed plan where one fits, else by free SQL."""

import json
from datetime import date

from langgraph.types import Command

from swarm.analyst import free_sql, memory, model, planning
from swarm.analyst.agents.diagnostics import wait_or_give_up
from swarm.analyst.grounding import Grounding, ground
from swarm.analyst.language import clauses
from swarm.analyst.plan import Plan
from swarm.analyst.state import Finding, State, asked
from swarm.durable.tools import Tools, as_run_user
from swarm.errors import ToolFailed, Unavailable

_FREE_SQL_DOUBT = "The model wrote this query itself, and code cannot tell whether it answers the question: read it."


async def sql_specialist(state: State) -> Command[str]:
    assert state["status"]
    try:
        async with as_run_user() as tools:
            findings = [await _answer(tools, text, state["status"]["engine"]) for text in asked(state["parts"], "data")]
    except Unavailable as error:
        return await wait_or_give_up(state, str(error))
    for later in findings[1:]:
        if clauses.leans_on(findings[0].question, later.question, date.today()):
            later.doubts.append(
                f"'{later.question}' was answered by itself, without the subject and period of the part before it."
            )
    progress = [f"SQL specialist: {finding.problem or _outcome(finding)}" for finding in findings]
    return Command(goto="analyst", update={"findings": findings, "progress": progress})


def _outcome(finding: Finding) -> str:
    return f"queried {finding.table} by {'a typed plan' if finding.plan else 'free SQL'}"


async def _answer(tools: Tools, question: str, engine: str) -> Finding:
    finding, today = Finding(question=question), date.today()
    try:
        groundings = await ground(tools, question, today)
        try:
            options = await planning.options_among(tools, groundings, today)
        except planning.Inexpressible:
            grounding = groundings[0]
            await free_sql.answer(tools, grounding, engine, today, finding)
            finding.doubts = [] if finding.problem else [_FREE_SQL_DOUBT]
        else:
            plan = await _choose(question, options.plans, groundings, engine)
            grounding = next(each for each in groundings if each.table.sql == plan.table)
            finding.plan, finding.sql, finding.meaning = plan, plan.sql(), memory.meaning(options.plans)
            finding.notes, finding.doubts = options.notes + _alternatives(plan, options.plans), options.doubts
            result = await tools.call("run_query", sql=finding.sql)
            finding.columns, finding.rows, finding.truncated = result["columns"], result["rows"], result["truncated"]
    except (planning.Unanswerable, ToolFailed) as error:
        finding.problem = str(error)
        return finding
    finding.table = grounding.table.name
    if grounding.table.comment:
        finding.notes.append(f"About table {grounding.table.sql}: {grounding.table.comment}")
    return finding


def _fields(plan: Plan) -> dict[str, str]:
    return {
        "table": plan.table,
        "measure": str(plan.measure),
        "group_by": " and ".join(group.column for group in plan.groups) or "nothing",
        "date_column": plan.time_column or "none",
    }


async def _choose(question: str, plans: list[Plan], groundings: list[Grounding], engine: str) -> Plan:
    """The model fills each field that is still open, from the options that the fields before it leave."""
    schema = "\n".join(grounding.table.definition for grounding in groundings)
    for name in _fields(plans[0]):
        values = list(dict.fromkeys(_fields(plan)[name] for plan in plans))
        if len(values) > 1:
            request = (
                f"{schema}\n\nQuestion: {question}\nChoose the {name} from {json.dumps(values, ensure_ascii=False)}."
            )
            task = f"You plan a query for {free_sql.ENGINE_NAMES[engine]}. Answer in JSON."
            choice = await model.choose([("system", task), ("user", request)], {name: values})
            plans = [plan for plan in plans if _fields(plan)[name] == (choice[name] if choice else values[0])]
    return plans[0]


def _alternatives(chosen: Plan, plans: list[Plan]) -> list[str]:
    notes = []
    for name, value in _fields(chosen).items():
        plans_for_others = [plan for plan in plans if _fields(plan)[name] != value]
        if others := list(dict.fromkeys(_fields(plan)[name] for plan in plans_for_others)):
            notes.append(
                f"The question leaves the {name.replace('_', ' ')} open. This is {value}, not {' or '.join(others)}."
            )
        plans = [plan for plan in plans if plan not in plans_for_others]
    return notes
