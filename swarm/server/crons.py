"""Crons. Every server fires them, and a firing's idempotency key makes that one run."""

import json
import logging
from datetime import datetime
from functools import cache
from typing import Annotated, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo, available_timezones

from croniter import CroniterError, croniter
from pydantic import AfterValidator, AwareDatetime, ValidationError

from swarm.db.users import user_of_id
from swarm.errors import BadInput, Conflict, NotFound, SwarmError, TooMany, Unavailable
from swarm.runtime.admission import encode_request, run_options
from swarm.server import starting
from swarm.server.assistants import Assistants
from swarm.server.requests import Json, RunOptions, RunRequest
from swarm.server.services import CALLER, Caller, Services

log = logging.getLogger(__name__)

MAX_CRONS = 10_000

_COLUMNS = "cron_id, user_id, thread_id, assistant_id, body, next_run_date, created_at, updated_at"
_VISIBLE = f"SELECT {_COLUMNS} FROM swarm_crons WHERE tenant = %(tenant)s AND (user_id = %(user)s OR %(operates)s)"
_NOW_AND_COUNT = "SELECT now(), count(*) FROM swarm_crons WHERE tenant = %(tenant)s"
_CREATE = """
INSERT INTO swarm_crons (cron_id, tenant, user_id, thread_id, assistant_id, body, next_run_date)
VALUES (%(id)s, %(tenant)s, %(user)s, %(thread)s, %(assistant)s, %(body)s, %(next)s) ON CONFLICT DO NOTHING
"""
# A cron runs with its owner's grants, so whoever changes what it does becomes its owner.
_UPDATE = """
UPDATE swarm_crons SET body = %(body)s, next_run_date = %(next)s, user_id = %(owner)s, updated_at = now()
WHERE cron_id = %(id)s
"""
_DELETE = "DELETE FROM swarm_crons WHERE cron_id = %s"
_DUE = f"SELECT now(), {_COLUMNS} FROM swarm_crons WHERE next_run_date <= now() ORDER BY next_run_date LIMIT 500"
_ADVANCE = "UPDATE swarm_crons SET next_run_date = %s WHERE cron_id = %s AND next_run_date = %s"

_zones = cache(available_timezones)  # it reads some 600 files


def _known_zone(name: str) -> str:
    if name != "UTC" and name not in _zones():
        raise ValueError(f"{name!r} is not a time zone such as Europe/Paris")
    return name


class Timing(RunOptions):
    schedule: str
    timezone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    end_time: AwareDatetime | None = None
    enabled: bool = True
    on_run_completed: Literal["delete", "keep"] | None = None

    def next_after(self, moment: datetime) -> datetime | None:
        try:
            due: datetime = croniter(self.schedule, moment.astimezone(ZoneInfo(self.timezone))).get_next(datetime)
        except CroniterError as error:
            raise BadInput(f"schedule: {self.schedule!r} is not a cron expression that ever fires: {error}") from None
        return due if self.enabled and not (self.end_time and due > self.end_time) else None


class Cron(NamedTuple):
    cron_id: UUID
    user_id: UUID
    thread_id: str | None
    assistant_id: UUID
    body: str
    next_run_date: datetime | None
    created_at: datetime
    updated_at: datetime

    @property
    def timing(self) -> Timing:
        return Timing.model_validate(json.loads(self.body))

    @property
    def payload(self) -> Json:
        return self.timing.model_dump(include=set(RunOptions.model_fields), exclude_unset=True)

    def shown(self) -> Json:
        timing = self.timing.model_dump(
            include={"metadata", *Timing.model_fields.keys() - RunOptions.model_fields.keys()}
        )
        return (
            {name: value for name, value in self._asdict().items() if name != "body"}
            | timing
            | {"payload": self.payload}
        )


class Crons:
    def __init__(self, who: Caller) -> None:
        self._who = who

    async def all(self) -> list[Cron]:
        return [Cron(*row) for row in await self._who.db.fetch(_VISIBLE, self._who.user.params)]

    async def get(self, cron_id: UUID) -> Cron:
        for row in await self._who.db.fetch(
            f"{_VISIBLE} AND cron_id = %(id)s", self._who.user.params | {"id": cron_id}
        ):
            return Cron(*row)
        raise NotFound(f"There is no cron {cron_id}.")

    async def create(self, thread_id: str | None, timing: Timing) -> Cron:
        who, cron_id = self._who, self._who.new_id()
        who.user.require("ask")
        if thread_id:
            await who.threads.for_change(thread_id)
        [(now, count)] = await who.db.fetch(_NOW_AND_COUNT, who.user.params)
        if count >= MAX_CRONS:
            raise TooMany(f"A tenant may have {MAX_CRONS:,} crons.")
        row = await self._row(timing, thread_id, now) | {"id": cron_id, "thread": thread_id}
        await who.db.execute(_CREATE, who.user.params | row)
        if (cron := await self.get(cron_id)).body != row["body"] or cron.thread_id != thread_id:
            raise Conflict(f"The idempotency key was used for another request, by cron {cron_id}.")
        return cron

    async def update(self, cron_id: UUID, changes: Json) -> Cron:
        who, cron = self._who, await self.get(cron_id)
        who.user.require("ask", "operate")
        if "assistant_id" in changes:
            raise BadInput("A cron's assistant_id cannot be changed.")
        [(now, _)] = await who.db.fetch(_NOW_AND_COUNT, who.user.params)
        row = await self._row(Timing.model_validate(json.loads(cron.body) | changes), cron.thread_id, now)
        owner = cron.user_id if changes.keys() <= {"enabled"} else who.user.user_id
        await who.db.execute(_UPDATE, row | {"id": cron_id, "owner": owner})
        return await self.get(cron_id)

    async def delete(self, cron_id: UUID) -> None:
        await self._who.db.execute(_DELETE, [(await self.get(cron_id)).cron_id])

    async def _row(self, timing: Timing, thread_id: str | None, now: datetime) -> Json:
        if thread_id and timing.on_run_completed == "delete":
            raise BadInput("on_run_completed='delete' is for crons that have no thread.")
        assistant = await Assistants(self._who).get(timing.assistant_id)
        # Now, while there is someone to tell, rather than at each firing.
        run_options(timing.retries, timing.timeout)
        encode_request(timing.model_dump(exclude_unset=True))
        for option in ("interrupt_before", "interrupt_after"):
            nodes = getattr(timing, option)
            if isinstance(nodes, list) and (unknown := nodes - self._who.services.graph(assistant.graph).nodes.keys()):
                raise BadInput(f"{option}: the graph has no node {min(unknown)!r}.")
        body = json.dumps(timing.model_dump(mode="json", exclude_unset=True))
        return {"assistant": assistant.assistant_id, "body": body, "next": timing.next_after(now)}


async def fire_due(services: Services) -> None:
    """Firings that were missed while no server ran become one."""
    for now, *row in await services.db.fetch(_DUE):
        cron = Cron(*row)
        try:
            await _fire(services, cron)
        except Unavailable:
            raise
        except SwarmError as error:
            log.warning("Cron %s was skipped this time: %s", cron.cron_id, error)
        except Exception:  # one cron must not hold up the rest, which are other tenants' too
            log.exception("Cron %s failed to fire.", cron.cron_id)
        await services.db.execute(_ADVANCE, [_next_firing(cron, now), cron.cron_id, cron.next_run_date])


def _next_firing(cron: Cron, now: datetime) -> datetime | None:
    try:
        return cron.timing.next_after(now)
    except (BadInput, ValidationError) as error:  # its year has passed, or this machine lacks its time zone
        log.warning("Cron %s will not fire again: %s", cron.cron_id, error)
        return None


async def _fire(services: Services, cron: Cron) -> None:
    assert cron.next_run_date
    key = f"cron {cron.cron_id} at {cron.next_run_date.timestamp()}"
    CALLER.set(who := Caller(services, await user_of_id(services.db, cron.user_id), key))
    labels = {"metadata": cron.timing.metadata | {"cron_id": str(cron.cron_id)}}
    asked = RunRequest.model_validate(cron.payload | labels | {"on_completion": cron.timing.on_run_completed})
    await starting.start(who, cron.thread_id, asked)
