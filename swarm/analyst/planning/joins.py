"""Ways from one table to another along keys."""

import heapq
import itertools
from collections.abc import Collection, Iterable, Sequence

from swarm.analyst.data.catalog import Link, Table
from swarm.analyst.planning.plan import Inexpressible

Path = tuple[Link, ...]


def shortest(links: Sequence[Link], starts: Iterable[Table], goal: Table) -> Path:
    """Going up to a shared parent and down again relates two tables only loosely, so it counts as a detour."""
    turn = itertools.count()
    queue: list[tuple[float, int, Table, Path]] = [(0, next(turn), start, ()) for start in starts]
    seen = set()
    while queue:
        length, _, table, path = heapq.heappop(queue)
        if table is goal:
            return path
        if table not in seen:
            seen.add(table)
            for link in (link for link in links if table in link.tables):
                is_detour = bool(path) and path[-1].fans_out_from(table) and link.fans_out_from(table)
                step = 1 + 0.5 * is_detour + 0.1 * link.fans_out_from(table)
                heapq.heappush(queue, (length + step, next(turn), link.across(table), (*path, link)))
    raise Inexpressible(f"no key leads to table {goal.name}")


def tree(links: Sequence[Link], tables: Sequence[Table]) -> Path:
    """Links that connect the tables, taking the nearest table first."""
    reached, chosen = list(tables[:1]), list[Link]()
    while left := [table for table in tables if table not in reached]:
        nearest: Path = min((shortest(links, reached, table) for table in left), key=len)
        chosen += nearest
        reached += [table for link in chosen for table in link.tables if table not in reached]
    return tuple(chosen)


def beyond(links: Collection[Link], link: Link, table: Table) -> set[Table]:
    """In a tree, the tables that are reached from `table` by way of `link`."""
    child = link.across(table)
    return {child}.union(*(beyond(links, other, child) for other in links if other != link and child in other.tables))


def fans_out(links: Sequence[Link], start: Table, *goals: Table) -> bool:
    """Whether a row of `start` can have several rows of one of the goals."""
    for goal in goals:
        table = start
        for link in shortest(links, [start], goal):
            if link.fans_out_from(table):
                return True
            table = link.across(table)
    return False


def has_a_detour(links: Sequence[Link]) -> bool:
    """Whether two tables are related only through a parent that they share."""
    parents = [link.tables[1] for link in links]
    return len(set(parents)) < len(parents)


def finest(links: Sequence[Link], tables: Sequence[Table]) -> Table | None:
    """The one whose rows each have at most one row of all the others."""
    return next((table for table in tables if not fans_out(links, table, *tables)), None)
