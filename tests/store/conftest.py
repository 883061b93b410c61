import pytest

from swarm.store.store import SwarmStore


def letters(texts):
    """How often each text has a, b and c. Some texts stand for a model's ways of going wrong."""
    if "refused" in texts:
        raise RuntimeError("the model refused")
    odd = {"short": [1], "nan": [float("nan"), 0, 0], "huge": [1e300, 0, 0]}
    return [odd.get(text) or [text.count(letter) for letter in "abc"] for text in texts]


INDEX = {"dims": 3, "embed": letters, "fields": ["text"]}


def keys(items):
    return [item.key for item in items]


@pytest.fixture
async def store(url):
    async with SwarmStore.from_conn_string(url, index=INDEX) as store:
        await store.setup()
        yield store


@pytest.fixture
def age(sql):
    """Moves every expiry nearer, as if minutes had passed."""
    return lambda minutes: sql(f"UPDATE swarm_store SET expires_at = expires_at - INTERVAL '{minutes} min' WHERE true")
