import copy
import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import gluonx as mx
from gluonx import nd
from scripts.write_stubs import stubs
from tests.common import close, rand

DTYPES = ["float16", "bfloat16", "float32", "float64", "int8", "uint8", "int32", "int64", "bool"]


def test_array_is_float32_unless_told_or_given_an_ndarray():
    for source in ([1, 2], np.arange(2), np.ones(2, "uint8"), np.ones(2)):
        assert nd.array(source).dtype is np.float32
    assert nd.array(nd.array([1], dtype="int32")).dtype is np.int32
    assert nd.array(3).shape == ()
    assert nd.array([nd.ones(2), nd.zeros(2)]).asnumpy().tolist() == [[1, 1], [0, 0]]


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_survives_copies_pickles_and_files(dtype, tmp_path):
    x = nd.array([[1, 0], [0, 1]], dtype=dtype)
    nd.save(tmp_path / "x", {"x": x})
    for y in (
        x.copy(),
        copy.deepcopy(x),
        pickle.loads(pickle.dumps(x)),
        nd.load(tmp_path / "x")["x"],
        x.T,
        x[::-1][::-1],
    ):
        assert np.dtype(y.dtype) == np.dtype(dtype)
        close(y, np.eye(2))


def test_wide_types_are_real_and_leave_jax_alone():
    big = nd.array([2**40], dtype="int64") + 1
    assert big.asscalar() == 2**40 + 1
    big[0] = 2**50 + 1
    assert (big.as_in_context(mx.cpu(1)) + 2**50).asscalar() == 2**51 + 1
    assert (nd.ones(1, dtype="float64") + 1e-12).asscalar() == 1 + 1e-12
    assert (nd.ones(1) * 2**40).asscalar() == 2.0**40
    assert jnp.zeros(1).dtype == np.float32


def test_arrays_share_no_memory_with_numpy():
    host = np.zeros(1024, "float32")
    x, y = nd.array(host), nd.ones(1024)
    y[:] = host
    host += 1
    x.asnumpy()[:] = 5
    assert x.sum().asscalar() == y.sum().asscalar() == 0


def test_conversions():
    value = jnp.arange(4.0)
    x = nd.from_jax(value)
    assert x.asjax().unsafe_buffer_pointer() == value.unsafe_buffer_pointer()
    assert (float(x[1]), int(x[2]), bool(x[0]), len(x)) == (1.0, 2, False, 4)
    close(np.from_dlpack(x), np.arange(4))
    close(nd.from_dlpack(np.arange(3.0)), np.arange(3))
    close(jnp.sin(x), np.sin(np.arange(4)))
    close(jax.jit(lambda a: a * 2 + nd.ones(4))(x), 2 * np.arange(4) + 1)
    close(jax.grad(lambda a: (nd.from_jax(a) ** 2).sum().asjax()[0])(value), 2 * np.arange(4))
    close(np.float32(2) * x, 2 * np.arange(4))
    with pytest.raises(ValueError, match="one element"):
        bool(x)


def test_repr():
    assert repr(nd.array([[1, 2]])) == "\n[[1. 2.]]\n<NDArray 1x2 @cpu(0)>"


def test_arguments_may_be_strings_and_keywords():
    x = nd.array(rand(0, 1, 1, 4, 4))
    close(nd.Pooling(data=x, kernel="(2,2)", stride="(2, 2)", name="p"), nd.Pooling(x, (2, 2), stride=(2, 2)))
    close(nd.sum(x, axis="0", keepdims="True"), x)


def test_out_receives_the_result():
    out = nd.zeros((2, 3))
    assert nd.exp(nd.zeros((2, 3)), out=out) is out
    close(out, np.ones((2, 3)))
    nd.random.uniform(2, 3, out=out)
    assert out.min() >= 2
    with pytest.raises(mx.MXNetError, match=r"gives \(2,\) float32"):
        nd.exp(nd.zeros(2), out=out)


def test_bad_calls_name_the_operator_and_the_cure():
    x = nd.ones((2, 3))
    with pytest.raises(mx.MXNetError, match=r"dot.*\(2, 3\)"):
        nd.dot(x, x)
    with pytest.raises(mx.MXNetError, match="sum has no argument 'axes'"):
        nd.sum(x, axes=1)
    with pytest.raises(mx.MXNetError, match="astype"):
        x + x.astype("int32")
    with pytest.raises(TypeError, match=r"nd\.array"):
        x + np.ones((2, 3))
    with pytest.raises(TypeError):
        x // 2
    with pytest.raises(TypeError, match="not an array dtype"):
        x.astype("complex64")


def test_contexts_are_labels_for_devices():
    assert mx.cpu(1) == mx.Context("cpu", 1) != mx.cpu(0)
    with mx.cpu(9):
        x = nd.ones(2)
    assert (x.context, mx.current_context()) == (mx.cpu(9), mx.cpu(0))
    assert x.asjax().devices() == {jax.devices("cpu")[9 % len(jax.devices("cpu"))]}
    assert (x + nd.ones(2)).context == mx.cpu(9)
    assert x.as_in_context(mx.cpu(9)) is x
    with pytest.raises(mx.MXNetError, match=r"gpu\(99\) is not available"):
        nd.ones(2, ctx=mx.gpu(99))


def test_seeding():
    def draw(seed, ctx=None, **options):
        mx.random.seed(seed, **options)
        return [nd.random.normal(shape=4, ctx=ctx).asnumpy().tolist() for _ in range(2)]

    first, second = draw(1)
    assert [first, second] == draw(1) != draw(2)
    assert first != second
    assert draw(1, mx.cpu(0)) != draw(1, mx.cpu(1))
    mx.random.seed(5, mx.cpu(0))
    mx.random.seed(5, mx.cpu(1))
    close(mx.random.uniform(shape=3, ctx=mx.cpu(0)), mx.random.uniform(shape=3, ctx=mx.cpu(1)))


def test_save_refuses_what_is_not_an_array_and_keeps_the_old_file(tmp_path):
    nd.save(tmp_path / "f", [nd.ones(2)])
    with pytest.raises(ValueError, match=r"nd\.array"):
        nd.save(tmp_path / "f", [np.ones(2)])
    close(nd.load(tmp_path / "f")[0], [1, 1])


def test_editor_stubs_are_current():
    for path, text in stubs():
        assert path.read_text() == text, "run python -m scripts.write_stubs"


def test_a_sharded_array_is_gathered_only_onto_a_named_context():
    mesh, values = jax.sharding.Mesh(np.array(jax.devices()[:2]), ("rows",)), rand(0, 4, 3)
    sharded, replicated = (
        jax.device_put(values, jax.sharding.NamedSharding(mesh, jax.sharding.PartitionSpec(*axes)))
        for axes in (["rows"], [])
    )
    net = mx.nn.Dense(4, in_units=3, use_bias=False)
    net.load_dict({net.weight.name: sharded})
    close(net(replicated), values @ values.T)
    compiled = mx.nn.HybridLambda("relu")
    compiled.hybridize()
    for take in (nd.from_jax, nd.NDArray, nd.relu, net, compiled):
        with pytest.raises(ValueError, match=r"sharded over 2 devices.*from_jax\(value, ctx\)"):
            take(sharded)
    for gathered in (nd.from_jax(sharded, mx.cpu(1)), nd.array(sharded, mx.cpu(1))):
        assert gathered.asjax().devices() == {jax.devices()[1]}
        close(gathered, values)
