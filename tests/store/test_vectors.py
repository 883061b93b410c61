import pytest

from swarm.errors import BadInput
from swarm.store.store import SwarmStore
from tests.store.conftest import INDEX, keys, letters

NS = ("notes",)


async def test_the_nearest_come_first_among_those_that_pass_the_filter(store):
    for text in ["b", "a", "", "ab", "aab"]:
        await store.aput(NS, text, {"text": text, "length": len(text)})
    await store.aput(("elsewhere",), "a", {"text": "a"})
    found = await store.asearch(NS, query="a")
    assert keys(found) == ["a", "aab", "ab", "", "b"]
    assert [item.score for item in found] == pytest.approx([1, 0.8**0.5, 0.5**0.5, 0, 0])
    assert keys(await store.asearch(NS, query="a", filter={"length": {"$gt": 1}}, limit=1, offset=1)) == ["ab"]


async def test_an_item_scores_as_its_best_field_and_appears_once(store):
    await store.aput(NS, "parts", {"text": "c", "parts": ["b", "a", "ab"]}, index=["parts[*]"])
    await store.aput(NS, "unindexed", {"text": "a"}, index=False)
    assert [(item.key, item.score) for item in await store.asearch(NS, query="a")] == [("parts", 1)]
    assert [item.score for item in await store.asearch(NS, query="c")] == [0]


async def test_a_replaced_value_is_not_found_by_its_old_vectors(store, url, sql):
    await store.aput(NS, "k", {"parts": ["b", "a"]}, index=["parts[*]"])
    await store.aput(NS, "k", {"text": "c"})
    assert [item.score for item in await store.asearch(NS, query="a")] == [0]
    async with SwarmStore.from_conn_string(url) as plain:
        await plain.aput(NS, "k", {"text": "b"})
        assert await store.asearch(NS, query="c") == []
        await plain.adelete(NS, "k")
    assert sql("SELECT count(*) FROM swarm_store_vectors") == [(0,)]


@pytest.mark.parametrize(("distance", "scores"), [("l2", {"a": 0, "aaa": -2}), ("inner_product", {"aaa": 3, "a": 1})])
def test_other_distances_with_an_async_model(url, distance, scores):
    async def embed(texts):
        return letters(texts)

    with SwarmStore.from_conn_string(url, index=INDEX | {"embed": embed, "distance_type": distance}) as store:
        store.setup()
        for text in scores:
            store.put(NS, text, {"text": text})
        assert [(item.key, item.score) for item in store.search(NS, query="a")] == list(scores.items())


@pytest.mark.parametrize("fault", [{"dims": 0}, {"embed": None}, {"fields": 3}, {"distance_type": "l1"}])
def test_a_bad_index_is_refused_at_once(url, fault):
    with pytest.raises(BadInput, match=next(iter(fault))):
        SwarmStore.from_conn_string(url, index=INDEX | fault)


@pytest.mark.parametrize("filter", [None, {"text": "a"}])
async def test_after_a_change_of_model_only_current_vectors_must_fit(store, url, filter):
    await store.aput(NS, "k", {"text": "a", "parts": ["b", "a"]}, index=["parts[*]"])
    narrower = INDEX | {"dims": 2, "embed": lambda texts: [[1.0, 0.0] for _ in texts]}
    async with SwarmStore.from_conn_string(url, index=narrower) as changed:
        with pytest.raises(BadInput, match="different"):
            await changed.asearch(NS, query="a", filter=filter)
        await changed.aput(NS, "k", {"text": "a"})
        assert keys(await changed.asearch(NS, query="a", filter=filter)) == ["k"]
