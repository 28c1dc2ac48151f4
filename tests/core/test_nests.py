import collections
import dataclasses
import types

import pytest

import gluonx as mx
from gluonx import HybridBlock, autograd, nd, nn
from tests.common import close

Named = collections.namedtuple("Named", "second first")


@dataclasses.dataclass(frozen=True)
class Frozen:
    second: object
    first: object

    def __post_init__(self):
        assert self.first is not None


@dataclasses.dataclass(slots=True)
class Slots:
    second: object
    first: object


MAKERS = [
    dict,
    collections.OrderedDict,
    lambda **fields: collections.defaultdict(list, fields),
    lambda **fields: collections.deque(fields.values(), 5),
    lambda second, first: {3: second, "keys that do not sort": first},
    types.SimpleNamespace,
    Named,
    Frozen,
    Slots,
]


def contents(nest):
    if hasattr(nest, "second"):
        return [nest.second, nest.first]
    return list(nest.values() if isinstance(nest, dict) else nest)


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize("route", ["hybridize", "remat", "functional"])
def test_containers_pass_through_in_order(make, route):
    class Join(HybridBlock):
        def forward(self, given):
            joined = nd.concat(*contents(given), dim=0)
            return make(second=joined, first=-joined)

    net, given = Join(), make(second=nd.array([1]), first=nd.array([2]))
    if route == "functional":
        output = mx.functional(net)[0]({}, {}, given)[0]
    else:
        getattr(net, route)()
        with autograd.record():
            output = net(given)
    assert type(output) is type(given)
    for got, want in zip(contents(output), ([1, 2], [-1, -2]), strict=True):
        close(got, want)


def test_dicts_in_two_orders_have_two_programs():
    net = nn.HybridLambda(lambda F, given: F.concat(*given.values(), dim=0))
    net.hybridize()
    a, b = nd.array([1]), nd.array([2])
    close(net({"a": a, "b": b}), [1, 2])
    close(net({"b": b, "a": a}), [2, 1])


def test_arrays_in_an_unknown_class_are_refused_by_name():
    class Result:
        def __init__(self, value):
            self.values = [value]

    net = nn.HybridLambda(lambda F, x: Result(x + 1))
    net.hybridize()
    with pytest.raises(mx.MXNetError, match="inside a Result"):
        net(nd.ones(1))
