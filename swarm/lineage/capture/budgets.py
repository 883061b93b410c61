"""What calls cost, and the budgets that stop a run."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field

from swarm.db.database import Database
from swarm.errors import BudgetExceeded
from swarm.settings import Budget, Settings

RECOUNT_SECONDS = 2

_SPENT = """
SELECT coalesce(sum(tokens_in + tokens_out), 0)::float8, coalesce(sum(cost), 0)::float8,
       coalesce(sum(latency_ms) FILTER (WHERE strpos(agent, '/') = 0), 0)::float8 / 1000::float8, count(*)::float8
FROM agent_metadata WHERE tenant = %(tenant)s AND
"""
_BY_RUN = f"{_SPENT} thread_id = %(thread)s AND run_id = %(run)s"
_BY_USER = f"{_SPENT} user_name = %(user)s AND ended_at > now() - INTERVAL '24 hours'"


@dataclass
class Usage:
    """Of the models, by one step or one call."""

    model_calls: int = 0
    tokens_in: int = 0
    tokens_out: int = 0
    saturation: float = 0
    cost: float = 0
    is_estimate: bool = False
    unpriced: int = 0
    replayed_cost: float = 0

    def add(self, other: Usage) -> None:
        for name in ("model_calls", "tokens_in", "tokens_out", "cost", "unpriced", "replayed_cost"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.saturation = max(self.saturation, other.saturation)
        self.is_estimate |= other.is_estimate


def priced(settings: Settings, model: str, *, is_local: bool, tokens: tuple[int, int], seconds: float) -> Usage:
    usage = Usage(1, *tokens)
    if price := settings.price_of(model):
        usage.cost = (usage.tokens_in * price.input + usage.tokens_out * price.output) / 1e6
    elif is_local:
        usage.cost, usage.is_estimate = seconds * settings.local_cost_per_hour / 3600, True
    else:
        usage.unpriced = 1
    return usage


@dataclass
class Account:
    """A budget, and what has been spent of it."""

    whose: str
    budget: Budget
    spent: dict[str, float] = field(default_factory=lambda: dict.fromkeys(Budget.model_fields, 0))

    async def count(self, db: Database, query: str, params: dict[str, object]) -> None:
        [row] = await db.fetch(query, params)
        self.spent = dict(zip(Budget.model_fields, row, strict=True))


@dataclass
class Meter:
    accounts: list[Account] = field(default_factory=list)
    recount: Callable[[], object] | None = None
    _ticked_at: float = field(default_factory=time.monotonic)

    def spend(self, **amounts: float) -> None:
        for account in self.accounts:
            for name, amount in amounts.items():
                account.spent[name] += amount

    def check(self) -> None:
        """Before each step and each model call."""
        now, ticked_at = time.monotonic(), self._ticked_at
        self._ticked_at = now
        self.spend(seconds=now - ticked_at)
        if self.recount:
            self.recount()
        for account in self.accounts:
            for name, limit in account.budget.limits.items():
                if account.spent[name] >= limit + (name == "steps"):  # a step is counted as it begins
                    used = account.spent[name] - (name == "steps")
                    raise BudgetExceeded(f"{account.whose} budget for {name} is used up: {used:,.6g} of {limit:,.6g}.")

    def require_price(self, model: str) -> None:
        if any(account.budget.money is not None for account in self.accounts):
            raise BudgetExceeded(f"There is a budget for money, but {model} has no price. Add it to SWARM_PRICES.")


async def run_account(db: Database, budget: Budget, params: dict[str, object], *, is_new: bool) -> Account:
    account = Account("The run's", budget)
    if not is_new:
        await account.count(db, _BY_RUN, params)
    return account


class UserAccount(Account):
    """Shared by a user's runs on this worker. What other workers spend shows within a few seconds."""

    _counting: asyncio.Task[None] | None = None
    _counted_at = 0.0

    def recount(self, db: Database, params: dict[str, object]) -> asyncio.Task[None]:
        if self._counting is None or (self._counting.done() and time.monotonic() - self._counted_at > RECOUNT_SECONDS):
            self._counted_at = time.monotonic()
            self._counting = asyncio.create_task(self.count(db, _BY_USER, params))
        return self._counting
