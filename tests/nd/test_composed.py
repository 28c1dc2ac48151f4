"""Functions that parity cases cannot cover."""

import numpy as np
import pytest

import gluonx as mx
from gluonx import nd, nn

from ..common import close, leaf, rand


def test_fft_alternates_real_and_imaginary_parts_and_ifft_is_not_scaled():
    x = rand(0, 2, 4)
    spectrum = nd.contrib.fft(nd.array(x))
    close(spectrum, np.fft.fft(x.astype(float)).view(float))
    close(nd.contrib.ifft(spectrum), 4 * x)


def test_zipfian_draws_come_as_often_as_it_says():
    drawn, expected, of_drawn = nd.contrib.rand_zipfian(nd.arange(4), 20000, 4)
    close(expected, 20000 * np.log(np.arange(2, 6) / np.arange(1, 5)) / np.log(5))
    np.testing.assert_allclose(np.bincount(drawn.asnumpy()), expected.asnumpy(), rtol=0.1)
    close(of_drawn, expected.asnumpy()[drawn.asnumpy()])


def test_all_finite_can_accumulate_and_arrays_can_be_reset():
    flag, x = nd.ones(1), nd.array([np.nan])
    for each in (x, nd.ones(1)):
        nd.all_finite(each, init_output=False, out=flag)
    close(flag, [0])
    nd.reset_arrays(x, num_arrays=1)
    close(nd.all_finite(x, out=flag), [1])


def test_what_mxnet_gets_wrong_is_right():
    x = leaf([[0, 0]])
    with mx.autograd.record():
        y = nd.SoftmaxOutput(x, nd.zeros(1), out_grad=True)
    y.backward(nd.array([[2, 6]]))
    close(x.grad, [[-1, 3]])
    master, one = nd.ones(1), nd.ones(1)
    nd.mp_lamb_update_phase2(master.astype("float16"), one, one, one, master, lr=0.25)
    close(master, [0.75])
    close(nd.unravel_index(nd.array([[1, 5]]), (2, 3)), np.unravel_index([[1, 5]], (2, 3)))


def test_a_capsule_is_read_once():
    capsule = nd.to_dlpack_for_read(nd.arange(3, dtype="int64"))
    x = nd.from_dlpack(capsule)
    assert (x.dtype, x.asnumpy().tolist()) == (np.int64, [0, 1, 2])
    with pytest.raises(ValueError, match="unused DLPack capsule"):
        nd.from_dlpack(capsule)


def test_load_frombuffer(tmp_path):
    nd.save(tmp_path / "x", {"a": nd.arange(3)})
    contents = (tmp_path / "x").read_bytes()
    close(nd.load_frombuffer(contents)["a"], [0, 1, 2])
    with pytest.raises(mx.MXNetError):
        nd.load_frombuffer(contents[:-10])


def test_bad_input_is_explained():
    block = nn.HybridLambda(lambda F, x: F.contrib.boolean_mask(x, x > 0))
    block.hybridize()
    with pytest.raises(mx.MXNetError, match="boolean_mask cannot be compiled"):
        block(nd.ones(2))
    with pytest.raises(mx.MXNetError, match="not positive definite"):
        nd.linalg.potrf(-nd.eye(2))
    with pytest.raises(mx.MXNetError, match="index 2 is out of range"):
        nd.contrib.index_copy(nd.ones(2), nd.array([2]), nd.ones(1))
    with pytest.raises(mx.MXNetError, match="one shape"):
        nd.sgd_update(nd.ones(2), nd.ones(1), lr=1)
