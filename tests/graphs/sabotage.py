"""The claims example on a worker whose fence or effect record has been taken out, as WITHOUT says."""

import os

from swarm.durable import effects, functions
from swarm.journal import commit


async def perform_without_a_record(self, site, arguments):
    key = str(site.slot.id(site.attempt.cursor.thread))
    return self.durable.dump(await functions.call(self.durable.function, *arguments.args, key=key))


if os.environ["WITHOUT"] == "fence":
    commit._INSERT_UNDER_LEASE = (
        f"{commit._INSERT} ON CONFLICT (tenant, thread_id, seq) DO UPDATE SET ns = swarm_journal.ns"
    )
else:
    effects._Effect.perform = perform_without_a_record


def graph():
    import claims

    return claims.graph
