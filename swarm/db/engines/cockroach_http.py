"""Readiness and metrics need no login, and are CockroachDB's supported way to learn about nodes and ranges."""

import asyncio
import logging
import re
import ssl
from collections import Counter

import httpx

from swarm.db.health import Node
from swarm.settings import Settings

log = logging.getLogger(__name__)

_RANGE_METRIC = re.compile(r"^(ranges|ranges_underreplicated|ranges_unavailable)(?:\{.*\})? (\S+)$", re.MULTILINE)
_LICENCE_METRIC = re.compile(r"^seconds_until_enterprise_license_expiry(?:\{.*\})? (\S+)$", re.MULTILINE)


async def ask_nodes(settings: Settings) -> tuple[list[Node], Counter[str]]:
    """The nodes, and the metrics on ranges summed over their stores."""
    answers = await _ask_all(settings)
    totals: Counter[str] = Counter()
    for name, per_store in _RANGE_METRIC.findall("\n".join(metrics for _, metrics in answers)):
        totals[name] += int(float(per_store))
    return [node for node, _ in answers], totals


async def licence_seconds(settings: Settings) -> float | None:
    """Until the key expires. It is 0 without a key, and None if no node says."""
    found = _LICENCE_METRIC.search("\n".join(metrics for _, metrics in await _ask_all(settings)))
    return float(found[1]) if found else None


async def _ask_all(settings: Settings) -> list[tuple[Node, str]]:
    urls = [url.strip().rstrip("/") for url in settings.cockroach_http_urls.split(",")]
    trust = ssl.create_default_context(cafile=settings.cockroach_ca_file)
    async with httpx.AsyncClient(verify=trust, timeout=3, trust_env=False) as client:
        return await asyncio.gather(*(_ask_node(client, url) for url in urls))


async def _ask_node(client: httpx.AsyncClient, url: str) -> tuple[Node, str]:
    try:
        ready = await client.get(f"{url}/health?ready=1")
        metrics = await client.get(f"{url}/_status/vars")
    except httpx.HTTPError as error:
        log.warning("No answer from the node at %s: %r", httpx.URL(url).netloc.decode(), error)
        return Node(address=url, live=False), ""
    return Node(address=url, live=ready.is_success), metrics.text
