"""The benchmarks' chart: a bar for each lead, and a tick at its goal."""

from collections.abc import Sequence
from typing import NamedTuple

import vl_convert


class Lead(NamedTuple):
    title: str
    times: float
    goal: float


def as_svg(leads: Sequence[Lead]) -> str:
    rows = [lead._asdict() | {"title": lead.title.rpartition(", ")[0] or lead.title} for lead in leads]
    scale = {"type": "log", "domain": [0.25, 64], "nice": False}
    axis = {
        "values": [0.25, 0.5, 1, 2, 4, 8, 16, 32, 64],
        "title": "Times as good as the best peer. A tick is the goal.",
    }
    outcome = {
        "field": "outcome",
        "title": None,
        "scale": {"domain": ["Met", "Missed"], "range": ["#14857a", "#d9822b"]},
    }
    bars = {"x": {"field": "times", "type": "quantitative", "scale": scale, "axis": axis}, "x2": {"datum": 0.25}}
    return vl_convert.vegalite_to_svg(
        {
            "data": {"values": rows},
            "transform": [{"calculate": "datum.times >= datum.goal ? 'Met' : 'Missed'", "as": "outcome"}],
            "width": 480,
            "encoding": {"y": {"field": "title", "sort": None, "title": None, "axis": {"labelLimit": 300}}},
            "layer": [
                {"mark": "bar", "encoding": bars | {"color": outcome}},
                {
                    "mark": {"type": "tick", "color": "black", "thickness": 2},
                    "encoding": {"x": {"field": "goal", "type": "quantitative"}},
                },
            ],
            "config": {"view": {"stroke": None}, "axis": {"domain": False, "ticks": False, "labelFontSize": 12}},
        }
    )
