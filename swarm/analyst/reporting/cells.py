"""How a cell is written in a table or a sentence."""

from decimal import ROUND_HALF_UP, Context, Decimal, InvalidOperation
from typing import Any

from swarm.analyst.state import Finding

_EXACT = Context(prec=1000, rounding=ROUND_HALF_UP)


def number(cell: Any) -> Decimal | None:
    """MCP sends a number as text where JSON would lose digits."""
    try:
        value = None if isinstance(cell, bool) else Decimal(str(cell))
    except InvalidOperation:
        return None
    return value if value is not None and value.is_finite() else None


def figure(value: Decimal, places: int = 2) -> str:
    """Every whole digit, never scientific notation, and three digits of what is less than one."""
    if value == value.to_integral_value() and not int(value.as_tuple().exponent):
        return f"{value:,f}"
    places = max(places, 2 - value.adjusted()) if value and places == 2 and value.adjusted() < -1 else places
    return f"{value.quantize(Decimal(1).scaleb(-places), context=_EXACT):,f}"


def show(finding: Finding, column: int, cell: Any) -> str:
    role, value = finding.roles[column], number(cell)
    if cell is None:
        return ""
    if role == "time" and isinstance(cell, str):
        quarter = f"{cell[:4]} Q{(int(cell[5:7]) + 2) // 3}" if cell[5:7].isdigit() else cell
        return {"year": cell[:4], "quarter": quarter, "month": cell[:7]}.get(finding.columns[column], cell)
    if role in ("label", "time") or value is None:
        return str(cell).lower() if isinstance(cell, bool) else str(cell)
    return figure(value, 1 if role in ("growth", "percent") else 2)


def count_of_rows(finding: Finding) -> str:
    is_unknown = finding.truncated and not finding.total_rows
    return f"{'more than ' * is_unknown}{finding.total_rows or len(finding.rows):,}"


def label(finding: Finding, row: list[Any]) -> str:
    places = [place for place, role in enumerate(finding.roles) if role in ("label", "time")]
    return " ".join(" ".join(show(finding, place, row[place]) or "(blank)" for place in places).split())
