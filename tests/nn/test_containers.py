import pickle
import warnings

import numpy as np
import pytest

from gluonx import nd, nn

both_containers = pytest.mark.parametrize("container", [nn.Sequential, nn.HybridSequential])


@both_containers
def test_a_container_behaves_like_a_list(container):
    layers = [nn.Dense(units) for units in (1, 2, 3)]
    net = container(prefix="net_")
    net.add(*layers)
    assert (len(net), list(net), net[0], net[-1]) == (3, layers, layers[0], layers[2])
    tail = net[1:]
    assert (type(tail), tail.prefix, list(tail)) == (container, "net_", layers[1:])
    assert list(tail._collect_params_with_prefix()) == ["0.weight", "0.bias", "1.weight", "1.bias"]
    with pytest.raises(IndexError):
        net[3]


@both_containers
def test_adding_what_is_no_block_changes_nothing(container):
    net = container()
    with pytest.raises(ValueError, match="Unpack a list"):
        net.add(nn.Flatten(), [nn.Flatten()])
    assert len(net) == 0


def test_a_hybrid_container_refuses_a_plain_block():
    with pytest.raises(ValueError, match="HybridBlock"):
        nn.HybridSequential().add(nn.Lambda("tanh"))


def test_sequential_suggests_the_hybrid_kind_only_when_it_could_be_used():
    net = nn.Sequential()
    net.add(nn.Flatten())
    with pytest.warns(UserWarning, match="HybridSequential"):
        net.hybridize()
    net.add(nn.Lambda("tanh"))
    with warnings.catch_warnings(action="error"):
        net.hybridize()


@pytest.mark.parametrize("kind", [nn.Lambda, nn.HybridLambda])
def test_a_lambda_given_by_name_can_be_pickled(kind):
    layer = pickle.loads(pickle.dumps(kind("broadcast_add")))
    np.testing.assert_array_equal(layer(nd.ones(2), nd.ones(1)).asnumpy(), [2, 2])
