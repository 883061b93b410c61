"""Annotations that Python evaluates only when they are asked for."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from swarm.durable.functions import Durable

if TYPE_CHECKING:
    from decimal import Decimal


def test_a_durable_function_may_name_a_later_class_and_one_that_only_a_type_checker_sees():
    def pay(amount: Decimal, *, key: str) -> Receipt: ...

    durable = Durable("effect", pay, "pay", "key", must_take_it=True)
    wrapper = durable.wrap(protocol=None)

    class Receipt(BaseModel):
        amount: int

    assert list(wrapper.__annotations__) == ["amount", "return"]
    assert durable.objection(b'{"amount": 2}') is None
    assert "pay returns. amount: Field required" in durable.objection(b"{}")
