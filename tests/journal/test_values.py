import random

import ormsgpack
from hypothesis import given
from hypothesis import strategies as st

from swarm.journal.values import PIECE_BYTES, Encoder


class Store:
    def __init__(self):
        self.bodies = {}
        self.value = None

    def put(self, items):
        encoder, data = Encoder(), ormsgpack.packb(items)
        self.value = encoder.encode(("msgpack", data), self.value)
        self.bodies |= {record.ref: record.body for record in encoder.records}
        assert self.value.layout.assemble(self.bodies).data == data

    @property
    def size(self):
        return sum(map(len, self.bodies.values()))


@given(st.lists(st.tuples(st.sampled_from("aaaard"), st.integers(0, 99), st.sampled_from([0, 9, 300, 9000]))))
def test_any_edits_read_back(edits):
    store, items, noise = Store(), [], random.Random(0)
    for action, place, size in edits:
        if action == "a" or not items:
            items.append(noise.randbytes(size))
        elif action == "r":
            items[place % len(items)] = noise.randbytes(size)
        else:
            del items[place % len(items)]
        store.put(items)


def test_growth_is_linear_and_a_read_stays_short():
    store, items, noise = Store(), [], random.Random(0)
    for _ in range(3000):
        items.append(noise.randbytes(400))
        store.put(items)
        assert len(store.value.layout.pieces) < 80
    assert store.size < 3 * len(store.value.data)


def test_changing_the_last_item_stores_only_that():
    store, noise = Store(), random.Random(0)
    items = [noise.randbytes(1000) for _ in range(100)]
    store.put(items)
    for _ in range(50):
        items[-1] = noise.randbytes(1000)
        store.put(items)
    assert store.size < 151 * 1010


def test_a_large_value_is_split():
    store = Store()
    store.put([random.Random(0).randbytes(3 * PIECE_BYTES)])
    assert max(map(len, store.bodies.values())) == PIECE_BYTES
