"""A second array type can stand on the core beside NDArray."""

import numpy as np

from gluonx import autograd, nd
from gluonx._core import BaseArray, Call, Program, backward, expose, mark, types_of
from gluonx.context import cpu
from gluonx.ops import OPERATORS
from tests.common import close


class Other(BaseArray, is_kind=True):
    shape = property(lambda self: self._type.shape)
    dtype = property(lambda self: self._type.dtype)
    size = property(lambda self: self._type.size)


ones, multiply = (expose(Other, OPERATORS[name], name, __name__) for name in ("ones", "multiply"))


def test_results_have_the_class_of_their_operands():
    x = ones(3)
    assert [type(y) for y in (x, nd.exp(x), multiply(nd.ones(3), 2), nd.ones(3))] == [
        Other,
        Other,
        nd.NDArray,
        nd.NDArray,
    ]


def test_it_is_traced_and_differentiated():
    x, grad = multiply(ones(3), 3), ones(3)
    mark(x, grad, "write")
    with autograd.record():
        y = Program(Other, "square", lambda x: multiply(x, x), types_of([x]), cpu())([x], Call(cpu()))
    backward([y], [None], retain_graph=False, train_mode=True)
    assert type(y) is Other
    close(grad._value, np.full(3, 6))


def test_a_users_subclass_gives_plain_arrays():
    class Mine(nd.NDArray):
        pass

    assert type(Mine(nd.ones(2).asjax()) + 1) is nd.NDArray
