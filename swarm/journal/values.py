"""State is stored once: a value is a list of pieces, and a later version names the pieces that it shares.

Sharing is decided on the serialized bytes, so an item that was replaced, removed or mutated in place
simply ends the shared prefix.
"""

import hashlib
import secrets
from bisect import bisect_left
from collections.abc import Mapping
from operator import itemgetter
from typing import NamedTuple

from swarm.errors import TooLarge
from swarm.journal.records import Kind, Record

MAX_VALUE_BYTES = 256 << 20
PIECE_BYTES = 512 << 10  # CockroachDB wants rows under 1 MB
INLINE_BYTES = 256
# A small piece is merged with those after it once they are this many times its size.
# That keeps a read to a few dozen rows, and rewrites each byte only two or three times.
MERGE_RATIO = 32

# MessagePack opens a list, map or text with its length, which changes as it grows. By first byte:
_HEADER_BYTES = dict.fromkeys(range(0x80, 0xC0), 1) | {
    0xD9: 2,
    **dict.fromkeys((0xDA, 0xDC, 0xDE), 3),
    **dict.fromkeys((0xDB, 0xDD, 0xDF), 5),
}

Piece = tuple[str, int]  # a value record's ref, and how many of its first bytes count


_size = itemgetter(1)


class Layout(NamedTuple):
    """Where a value's bytes are: a header, then the pieces, then a tail."""

    type: str
    header: bytes
    pieces: list[Piece]
    tail: bytes

    def assemble(self, bodies: Mapping[str, bytes]) -> Value:
        parts = [bodies[ref][:size] for ref, size in self.pieces]
        return Value(self, b"".join([self.header, *parts, self.tail]))


class Value(NamedTuple):
    layout: Layout
    data: bytes

    @property
    def typed(self) -> tuple[str, bytes]:
        return self.layout.type, self.data


class Encoder:
    """Lays out values, and collects the records that must be appended before the one that names them."""

    def __init__(self, known: Mapping[bytes, str] | None = None, *, by_digest: dict[bytes, str] | None = None) -> None:
        """Both give the refs of pieces that are stored already. `by_digest` is added to, and holds no piece's bytes."""
        self.records: list[Record] = []
        self._known = dict(known or {}) if by_digest is None else by_digest
        self._is_by_digest = by_digest is not None

    def encode(self, typed: tuple[str, bytes], base: Value | None = None) -> Value:
        type_, data = typed
        if len(data) <= INLINE_BYTES:
            return Value(Layout(type_, b"", [], data), data)
        if len(data) > MAX_VALUE_BYTES:
            raise TooLarge(f"A value of {len(data) >> 20} MiB is over the limit of {MAX_VALUE_BYTES >> 20}.")
        start = _HEADER_BYTES.get(data[0], 0)
        pieces = _without_outgrown(_shared_pieces(base, data, start), len(data) - start) if base else []
        rest = data[start + sum(map(_size, pieces)) :]
        if len(rest) > INLINE_BYTES:
            pieces += [self._piece(rest[at : at + PIECE_BYTES]) for at in range(0, len(rest), PIECE_BYTES)]
            rest = b""
        return Value(Layout(type_, data[:start], pieces, rest), data)

    def _piece(self, body: bytes) -> Piece:
        key = hashlib.sha256(body).digest() if self._is_by_digest else body
        ref = self._known.get(key)
        if ref is None:
            ref = self._known[key] = secrets.token_urlsafe(9)
            self.records.append(Record(Kind.VALUE, ref, body))
        return ref, len(body)


def _shared_pieces(base: Value, data: bytes, start: int) -> list[Piece]:
    old = memoryview(base.data)[len(base.layout.header) : len(base.data) - len(base.layout.tail)]
    if data.startswith(old, start):
        return list(base.layout.pieces)
    left = bisect_left(range(len(old)), True, key=lambda last: not data.startswith(old[: last + 1], start))
    shared = []
    for ref, size in base.layout.pieces:
        # Reading a piece fetches all of it, so one that is mostly dead is not worth naming.
        if left * 2 < size:
            break
        shared.append((ref, min(size, left)))
        left -= size
    return shared


def _without_outgrown(pieces: list[Piece], total: int) -> list[Piece]:
    after = total
    for index, (_, size) in enumerate(pieces):
        after -= size
        if size < PIECE_BYTES // 2 and size * MERGE_RATIO <= after:
            return pieces[:index]
    return pieces
