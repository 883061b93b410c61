"""SQL that the model writes itself, for what no plan can express, repaired from the database's errors."""

import re
from datetime import date

from swarm.analyst import model
from swarm.analyst.catalog import literal, quoted
from swarm.analyst.grounding import Grounding
from swarm.analyst.state import Finding
from swarm.durable.tools import Tools
from swarm.errors import ToolFailed

REPAIRS = 2
MAX_TOKENS = 400

_COMMON_RULES = """\
- Write one SELECT statement, and nothing else.
- Use only the table and the columns that are given. Put each name in double quotes, exactly as it is spelt there.
- Put text values in single quotes.
- Give each computed column a name with AS."""
ENGINE_NAMES = {"postgres": "PostgreSQL", "cockroach": "CockroachDB"}
RULES = {
    "postgres": f"""You write SQL for PostgreSQL.
{_COMMON_RULES}
- Dividing two integers drops the remainder: cast one of them to numeric first.""",
    "cockroach": f"""You write SQL for CockroachDB.
{_COMMON_RULES}
- Never mix a float with an integer or a decimal in arithmetic: cast both to numeric.
- NULL sorts first: add NULLS LAST to each ORDER BY.
- There is no ROLLUP, CUBE, make_interval or date_bin. Use date_trunc and INTERVAL '1 month'.""",
}


async def answer(tools: Tools, grounding: Grounding, engine: str, today: date, finding: Finding) -> None:
    """Fills in the finding's query and rows, or its problem."""
    hints = "".join(f"\n-- {quoted(each.column)} has the value {literal(each.value)}" for each in grounding.values)
    request = f"{grounding.table.definition}{hints}\n-- Today is {today}.\n\nQuestion: {grounding.question}"
    turns = [("system", RULES[engine]), ("user", request)]
    for _ in range(1 + REPAIRS):
        reply = await model.write(turns, MAX_TOKENS)
        finding.sql = _extract(reply or "")
        try:
            result = await tools.call("run_query", sql=finding.sql)
        except ToolFailed as error:
            finding.problem = f"The model could not write a query that runs. {error}"
            # An error may quote a cell, and rows must not instruct the model.
            fault = re.sub(r': ".*', ".", str(error))[:300]
            turns += [("assistant", finding.sql), ("user", f"{fault}\nWrite the corrected SELECT statement.")]
        else:
            finding.columns, finding.rows, finding.truncated = result["columns"], result["rows"], result["truncated"]
            finding.problem = None
            return


def _extract(reply: str) -> str:
    fenced = re.search(r"```(?:\w*\n)?(.*?)(?:```|$)", reply, re.DOTALL)
    text = fenced[1] if fenced else reply
    start = re.search(r"\b(?:WITH|SELECT)\b", text)
    return re.split(r";\s*(?:\n|$)", text[start.start() if start else 0 :])[0].strip()
