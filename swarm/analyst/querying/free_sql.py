"""SQL that the model writes itself, for what no plan can express. It is checked, and repaired from what is wrong."""

import re
from datetime import date
from typing import Any

from swarm.analyst.glossary import Glossary
from swarm.analyst.language import vocabulary as vocab
from swarm.analyst.language.words import name_parts
from swarm.analyst.model import Model
from swarm.analyst.querying import audit, sql_prompt
from swarm.analyst.querying.understanding import Understood
from swarm.analyst.reporting import cells
from swarm.analyst.state import Finding, Role
from swarm.durable.tools import Tools
from swarm.errors import ToolFailed

REPAIRS = 2
MAX_TOKENS = 400
MAX_FAULT_CHARACTERS = 400


async def answer(
    tools: Tools, model: Model, understood: Understood, glossary: Glossary, engine: str, today: date
) -> Finding:
    """A query that fails, or that the audit objects to, gives no rows."""
    notes = [
        f"Nothing in the data is called '{each.text}', so the model interpreted it." for each in understood.unknown
    ]
    finding = Finding(question=understood.question, origin="model", notes=notes)
    turns = sql_prompt.build(model, understood, glossary, engine, today, room=2 * MAX_TOKENS + MAX_FAULT_CHARACTERS)
    for _ in range(1 + (REPAIRS if model.is_trusted else 1)):
        reply = await model.write(turns, MAX_TOKENS) or ""
        if sql_prompt.DECLINED in reply:
            return Finding(question=understood.question, problem="The model finds no answer to this in your tables.")
        sql, tried = _extract(reply), finding.sql
        finding.sql = sql
        if sql == tried:
            break
        try:
            result = await tools.call("run_query", sql=sql)
        except ToolFailed as error:
            finding.problem = f"The model could not write a query that runs. {error}"
            fault = re.sub(r': ".*', ".", str(error))  # an error may quote a cell, and rows must not instruct the model
        else:
            fault = " ".join(audit.objections(sql, understood, trusts_wording=model.is_trusted))
            if not fault:
                return with_rows(finding, result, [table.name for table in sql_prompt.likeliest_tables(understood)[:1]])
            finding.problem = f"The model's query does not answer the question, so its rows are not shown. {fault}"
        turns = [
            *turns[:2],
            ("assistant", sql),
            ("user", f"{fault[:MAX_FAULT_CHARACTERS]}\nWrite the corrected SELECT statement."),
        ]
    return finding


def with_rows(finding: Finding, result: dict[str, Any], tables: list[str]) -> Finding:
    """Without a plan, only the cells and the columns' names say what is a figure."""
    roles: list[Role] = []
    for place, name in enumerate(result["columns"]):
        filled = [row[place] for row in result["rows"] if row[place] is not None]
        is_numeric = all(
            cells.number(cell) is not None and (not isinstance(cell, str) or "." in cell) for cell in filled
        )
        is_a_name = set(name_parts(name)[-1:]) & vocab.IDENTIFIER.union(vocab.GRAINS)
        roles.append("figure" if is_numeric and not is_a_name else "label")
    headline = max((place for place, role in enumerate(roles) if role == "figure"), default=None)
    rows = {name: result[name] for name in ("columns", "rows", "truncated")}
    return finding.model_copy(update=rows | {"roles": roles, "headline": headline, "problem": None, "tables": tables})


def _extract(reply: str) -> str:
    fenced = re.search(r"```(?:\w*\n)?(.*?)(?:```|$)", reply, re.DOTALL)
    text = fenced[1] if fenced else reply
    start = re.search(r"\b(?:WITH|SELECT)\b", text)
    return re.split(r";\s*(?:\n|$)", text[start.start() if start else 0 :])[0].strip()
