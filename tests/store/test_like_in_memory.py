from uuid import uuid4

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.store.memory import InMemoryStore

from swarm.db.database import Database
from swarm.store import namespaces
from swarm.store.store import SwarmStore

LABELS = ["acme", "acme-corp", "a%", "a_me", "é\\"]
paths = st.lists(st.sampled_from(LABELS), max_size=2).map(tuple)
patterns = st.lists(st.sampled_from([*LABELS, "*"]), max_size=2).map(tuple)
places = st.lists(st.sampled_from(LABELS), min_size=1, max_size=3).map(tuple)
awkward = st.text('\0\1\2\\u01e+"é', max_size=8) | st.sampled_from([r"\u0000", "\\\0", r"\u0001\u0001", "1e+30"])
anything = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | awkward,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(awkward, inner, max_size=3),
    max_leaves=5,
)
numbers = st.sampled_from([-1, 2, 2.5, 9, 10])
tags = st.sampled_from(["x", "\0", "\1", ["x", 1], None])
values = st.fixed_dictionaries(
    {"n": numbers, "tag\0": tags, "in": st.fixed_dictionaries({"n": numbers}), "rest": anything}
)
comparisons = st.dictionaries(st.sampled_from(["$eq", "$ne", "$gt", "$gte", "$lt", "$lte"]), numbers, min_size=1)
filters = st.fixed_dictionaries(
    {}, optional={"n": numbers | comparisons, "tag\0": tags, "in": st.fixed_dictionaries({"n": comparisons})}
)
changes = st.lists(st.tuples(places, st.sampled_from("kl"), st.none() | values | values), min_size=3, max_size=15)
listings = st.fixed_dictionaries(
    {},
    optional={
        "prefix": patterns,
        "suffix": patterns,
        "max_depth": st.integers(1, 3),
        "limit": st.integers(0, 4),
        "offset": st.integers(0, 2),
    },
)


def contents(items):
    return {(item.namespace, item.key): item.value for item in items if item}


@pytest.fixture
def tenant():
    return [""]


@pytest.fixture
def shared(url, tenant, monkeypatch):
    monkeypatch.setattr(namespaces, "PAGE", 2)
    with SwarmStore(Database(url), tenant=lambda: tenant[0]) as store:
        store.setup()
        yield store


@settings(max_examples=80)
@given(changes, st.lists(st.tuples(paths, filters), min_size=2, max_size=4), st.lists(listings, min_size=2, max_size=4))
def test_any_history_reads_back_the_same(shared, tenant, changes, searches, listings):
    tenant[0] = str(uuid4())
    model = InMemoryStore()
    for change in changes:
        shared.put(*change)
        model.put(*change)
    for namespace, key, _ in changes:
        assert contents([shared.get(namespace, key)]) == contents([model.get(namespace, key)])
    for prefix, wanted in searches:
        ours, theirs = (store.search(prefix, filter=wanted, limit=99) for store in (shared, model))
        assert contents(ours) == contents(theirs)
    survivors = InMemoryStore()  # the first goes on listing namespaces that are empty
    for item in model.search((), limit=99):
        survivors.put(item.namespace, item.key, item.value)
    for listing in listings:
        assert shared.list_namespaces(**listing) == survivors.list_namespaces(**listing)
