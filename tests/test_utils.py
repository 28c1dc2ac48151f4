import numpy as np
import pytest

import gluonx as mx
from gluonx import nd
from gluonx.gluon import utils
from tests.common import close, rand


def test_uneven_splits_put_the_longer_parts_first():
    data, ctxs = rand(0, 2, 11), [mx.cpu(i) for i in range(4)]
    parts = utils.split_and_load(data, ctxs, batch_axis=1, even_split=False)
    assert [(part.shape[1], part.context) for part in parts] == list(zip([3, 3, 3, 2], ctxs, strict=True))
    close(np.concatenate(parts, axis=1), data)
    with pytest.raises(ValueError, match="even_split=False"):
        utils.split_data(nd.array(data), 4, 1)


def test_clip_global_norm_scales_in_place_across_contexts():
    arrays = [nd.array([3]), nd.array([4], ctx=mx.cpu(1))]
    assert utils.clip_global_norm(arrays, 10) == 5
    close(utils.clip_global_norm(arrays, 1, check_isfinite=False), [5])
    close(np.concatenate(arrays), [0.6, 0.8])


@pytest.mark.parametrize(("dtype", "unit"), [("float32", 1e30), ("float64", 1e200), ("float16", 1e4)])
def test_clip_global_norm_clips_values_whose_squares_overflow(dtype, unit):
    arrays = [nd.array([size * unit], mx.cpu(i), dtype) for i, size in enumerate([3, 4])]
    close(utils.clip_global_norm(arrays, 5) / unit, 5)
    close(np.concatenate(arrays), [3, 4])


@pytest.mark.parametrize("bad", [np.inf, np.nan])
def test_clip_global_norm_reports_what_it_cannot_clip(bad):
    array = nd.array([bad, 2])
    with pytest.warns(UserWarning, match="nan or inf"):
        assert not np.isfinite(utils.clip_global_norm([array], 1))
    assert not np.isfinite(utils.clip_global_norm([array], 1, check_isfinite=False).asscalar())
    np.testing.assert_array_equal(array.asnumpy(), [bad, 2])


def test_a_shape_is_known_when_every_size_is():
    shapes = [None, (), (0, 2), (-1, 2), (1, 2)]
    assert [utils.shape_is_known(shape) for shape in shapes] == [False, False, False, False, True]


@pytest.mark.parametrize("large", [2**24 + 1, 2**40 + 1])
def test_ids_that_float32_would_round_stay_integers(large):
    ids, ctxs = np.array([1, large]), [mx.cpu(0), mx.cpu(1)]
    [loaded] = mx.gluon.data.DataLoader(ids, batch_size=2)
    for batch in (ids, ids.tolist(), loaded, next(mx.io.NDArrayIter(ids, batch_size=2)).data[0]):
        assert [int(part) for part in utils.split_and_load(batch, ctxs)] == [1, large]
    data = mx.sym.var("data")
    assert int(mx.gluon.SymbolBlock(data + 2, data)(loaded)[1]) == large + 2
    accuracy = mx.metric.Accuracy()
    accuracy.update(loaded, loaded - nd.array([0, 1], dtype="int64"))
    assert accuracy.get()[1] == 0.5
    assert utils.split_and_load(ids % 7, ctxs)[0].dtype == np.float32
