"""`effect`: a call to the outside that is recorded before it goes out, and never repeated on a guess."""

import inspect
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, overload
from uuid import UUID

from swarm.durable import functions, once_per
from swarm.durable.functions import Durable
from swarm.durable.slots import Site, pause, plain
from swarm.errors import BadInput, NotPerformed
from swarm.journal.attempt import Wait
from swarm.journal.calls import Call, Stage


@overload
def effect[R](function: Callable[..., R], /) -> Callable[..., R]: ...
@overload
def effect[R](
    *,
    idempotent: bool = False,
    per: str | None = None,
    reconcile: Callable[[str], Any] | None = None,
    name: str | None = None,
) -> Callable[[Callable[..., R]], Callable[..., R]]: ...
def effect(
    function: Callable[..., Any] | None = None,
    /,
    *,
    idempotent: bool = False,
    per: str | None = None,
    reconcile: Callable[[str], Any] | None = None,
    name: str | None = None,
) -> Any:
    """`idempotent` says that the provider drops a repeated `key`. `reconcile(key)` returns the result, or None.

    `per` names the argument for each value of which the effect happens once, in any run.
    """

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        durable = Durable(
            "effect", function, name or function.__name__, "key", must_take_it=idempotent or bool(reconcile)
        )
        if per and per not in durable.signature.parameters:
            raise BadInput(f"{durable.name} has no parameter {per!r} to be once per.")
        return durable.wrap(_Effect(durable, idempotent, per, reconcile).perform)

    return decorate(function) if function else decorate


@dataclass(frozen=True)
class _Effect:
    durable: Durable
    idempotent: bool
    per: str | None
    reconcile: Callable[[str], Any] | None

    async def perform(self, site: Site, arguments: inspect.BoundArguments) -> bytes:
        attempt, slot = site.attempt, site.slot
        last = attempt.calls.get(slot)
        if last and last.stage == Stage.DONE:
            return last.json
        if last and last.stage == Stage.FAILED:
            raise NotPerformed(json.loads(last.json))
        was_sent = bool(last and last.stage == Stage.INTENT)
        if not self.per:
            key = UUID(json.loads(last.json)) if last and was_sent else slot.id(attempt.cursor.thread)
            outcome = await self._settle(site, arguments, key, was_sent)
        else:
            async with once_per.reserve(site, arguments.arguments[self.per]) as row:
                if row.outcome is None:
                    row.outcome = await self._settle(site, arguments, row.key, was_sent or not row.is_ours, row.send)
            outcome = row.outcome
        await attempt.record(slot, Call(Stage.DONE, outcome))
        return outcome

    async def _settle(
        self, site: Site, arguments: inspect.BoundArguments, key: UUID, may_have_happened: bool, send: str = ""
    ) -> bytes:
        attempt, slot = site.attempt, site.slot
        objection = None
        if (last := attempt.calls.get(slot)) and last.stage == Stage.RESOLVED:
            if not (objection := self.durable.objection(last.json)):
                return last.json
            may_have_happened = True  # so ask again
        if may_have_happened:
            if self.reconcile and (found := await functions.call(self.reconcile, str(key))) is not None:
                return self.durable.dump(found)
            # "Not found" proves nothing: the first request may still be on its way.
            if not self.idempotent:
                shown = {"effect": slot.name, "key": str(key), "arguments": plain(slot.name, arguments.arguments)}
                shown |= {"objection": objection} if objection else {}
                raise pause(site, Wait("effect", slot, shown | {"send": send}), shown)

        await attempt.record(slot, Call(Stage.INTENT, json.dumps(str(key)).encode()))
        supplied = {"key": str(key)} if self.durable.takes_supplied else {}
        try:
            result = await functions.call(self.durable.function, *arguments.args, **arguments.kwargs, **supplied)
        except NotPerformed:
            if not may_have_happened:  # it speaks only for this try
                await attempt.record(slot, Call(Stage.NOT_DONE))
            raise
        return self.durable.dump(result)
