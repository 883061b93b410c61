"""Names and values as the database holds them. All is checked here, before it joins a shared statement."""

import json
import re
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from swarm.errors import BadInput, TooLarge, first_line

MAX_NAME_BYTES = 2000  # PostgreSQL's index entries end at about 2,700
MAX_ITEM_BYTES = 8 << 20
MAX_COUNT = 2**31 - 1

# JSONB refuses NUL, so it is written as two other characters, in a way that keeps the order of strings.
_ESCAPES = {r"\u0000": r"\u0001\u0001", r"\u0001": r"\u0001\u0002"}
_UNESCAPES = {escaped: plain for plain, escaped in _ESCAPES.items()}
_TO_ESCAPE = re.compile(r"\\\\|\\u000[01]")
_TO_UNESCAPE = re.compile(r"\\\\|\\u0001\\u000[12]")
_STRING_OR_HUGE_FLOAT = re.compile(r'"(?:[^"\\]++|\\.)*+"|(\d(?:\.\d+)?e\+\d+)')
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":"))


class Address(NamedTuple):
    tenant: str
    ns: str  # in hex, as it travels
    key: str

    @classmethod
    def of(cls, tenant: str, namespace: Sequence[str], key: object) -> Address:
        ns, key = pack_namespace(namespace), str(key)
        if len(_utf8(tenant, "tenant")) + len(ns) + len(_utf8(key, "key")) > MAX_NAME_BYTES:
            raise TooLarge(f"A tenant, a namespace and a key are together at most {MAX_NAME_BYTES} bytes.")
        return cls(tenant, ns.hex(), key)


def checked_tenant(tenant: object) -> str:
    if not isinstance(tenant, str) or not _utf8(tenant, "tenant"):
        raise BadInput(f"A tenant is a string that is not empty, not {tenant!r}.")
    return tenant


def checked_count(count: object, what: str) -> int:
    if not isinstance(count, int) or count < 0:
        raise BadInput(f"`{what}` is a whole number, 0 or more, not {count!r}.")
    return min(count, MAX_COUNT)


def pack_namespace(namespace: Sequence[str]) -> bytes:
    """Bytes that sort as the tuples do."""
    if isinstance(namespace, str):
        raise BadInput(f"A namespace is a tuple of labels, such as ({namespace!r},), not a string.")
    return b"".join([_utf8(label, "namespace label") + b"\0" for label in namespace])


def unpack_namespace(packed: bytes) -> tuple[str, ...]:
    return tuple(packed.decode().split("\0")[:-1])


def span(prefix: Sequence[str]) -> tuple[bytes, bytes]:
    """The half-open range of the namespaces that begin with these labels. UTF-8 has no byte 0xff."""
    packed = pack_namespace(prefix)
    if len(packed) > MAX_NAME_BYTES:
        raise TooLarge(f"A namespace is at most {MAX_NAME_BYTES} bytes.")
    return packed, packed + b"\xff"


def dump(value: Any, what: str) -> bytes:
    try:
        text = _ENCODER.encode(value)
        if r"\u000" in text:
            text = _TO_ESCAPE.sub(lambda found: _ESCAPES.get(found[0], found[0]), text)
        if "e+" in text:
            # JSONB would hand 1e+23 back as an integer, and not an equal one.
            text = _STRING_OR_HUGE_FLOAT.sub(lambda found: f"{Decimal(found[1]):.1f}" if found[1] else found[0], text)
        data = text.encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise BadInput(f"A {what} must be JSON: {first_line(error)}.") from error
    return within_limit(data, what)


def load(text: str) -> Any:
    if r"\u0001" in text:
        text = _TO_UNESCAPE.sub(lambda found: _UNESCAPES.get(found[0], found[0]), text)
    return json.loads(text)


def within_limit(data: bytes, what: str) -> bytes:
    if len(data) > MAX_ITEM_BYTES:
        raise TooLarge(f"A {what} is at most {MAX_ITEM_BYTES >> 20} MiB of JSON, and this is {len(data):,} bytes.")
    return data


def array(elements: Sequence[bytes]) -> bytes:
    """A JSON array of elements that are JSON already."""
    return b"[" + b",".join(elements) + b"]"


def _utf8(text: str, what: str) -> bytes:
    try:
        if "\0" not in text:
            return text.encode()
    except UnicodeEncodeError:
        pass
    raise BadInput(f"A {what} must be valid Unicode without NUL.")
