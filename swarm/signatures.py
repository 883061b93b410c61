"""Reads an author's function, whose annotations may name types that are defined later, or only for a type checker."""

import inspect
from annotationlib import Format, get_annotations
from collections.abc import Callable
from typing import Any, get_type_hints


def signature_of(function: Callable[..., Any]) -> inspect.Signature:
    return inspect.signature(function, annotation_format=Format.FORWARDREF)


def annotations_of(owner: Any) -> dict[str, Any]:
    return get_annotations(owner, format=Format.FORWARDREF)


def return_type(function: Callable[..., Any]) -> Any:
    """Only this annotation is evaluated, so only its names need exist."""
    alone = type("Alone", (), {"__annotations__": {"return": annotations_of(function).get("return", Any)}})
    return get_type_hints(alone, inspect.unwrap(function).__globals__)["return"]
