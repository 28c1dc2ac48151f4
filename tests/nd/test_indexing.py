import jax.numpy as jnp
import numpy as np
import pytest

from gluonx import autograd, nd, nn
from tests.common import close, leaf, rand


def random_key(rng, shape):
    items = []
    for size in shape[: rng.integers(1, len(shape) + 1)]:
        kind = rng.integers(5)
        if kind == 0:
            items.append(int(rng.integers(-size, size)))
        elif kind == 1:
            items.append(rng.permutation(size)[:2])
        elif kind == 2:
            items += [None, slice(None)]
        else:
            start, stop = (None if rng.random() < 0.4 else int(rng.integers(-size - 1, size + 1)) for _ in range(2))
            items.append(slice(start, stop, int(rng.choice([1, 1, 2, -1, -2]))))
    return tuple(items)


@pytest.mark.parametrize("seed", range(40))
def test_reads_writes_and_gradients_follow_numpy(seed):
    want = rand(seed, 4, 3, 5)
    key = random_key(np.random.default_rng(seed), want.shape)
    x = leaf(want)
    with autograd.record():
        part = x[key]
    close(part, np.atleast_1d(want[key]))
    part.backward()
    mask = np.zeros_like(want)
    mask[key] = 1
    close(x.grad, mask)
    value = rand(1, *want[key].shape)
    want[key] = value
    x[key] = nd.array(value)
    close(x, want)
    want[key] = x[key] = 3
    close(x, want)


VIEWS = [
    lambda a: a[1],
    lambda a: a[0:2],
    lambda a: a[1][1],
    lambda a: a[1, 1],
    lambda a: a[1, 0:2],
    lambda a: a.reshape(-1)[2:5],
    lambda a: a.detach(),
    lambda a: next(iter(a)),
    lambda a: a.astype("float32", copy=False),
    lambda a: a.expand_dims(0, inplace=True),
]
COPIES = [
    lambda a: a[:, 1],
    lambda a: a[::2],
    lambda a: a[[0, 1]],
    lambda a: nd.reshape(a, (-1,)),
    lambda a: a.T,
    lambda a: a.flatten(),
    lambda a: a.astype("float32"),
    lambda a: a.copy(),
]


@pytest.mark.parametrize("take", VIEWS + COPIES)
def test_views_share_writes_and_copies_do_not(take):
    a = nd.zeros((3, 3))
    part = take(a)
    part[:] = 1
    assert a.sum().asscalar() == (part.size if take in VIEWS else 0)
    a += 1
    close(part, np.full(part.shape, 2 if take in VIEWS else 1))


def test_assignment_between_rows_of_one_array():
    want = rand(0, 4, 3)
    got = nd.array(want)
    for array in (want, got):
        row, flat = array[2], array.reshape((-1,))
        array[0] = array[3]
        array[3] += 1
        row *= 2
        flat[3:5] = 7
        array[:, 1] = array[:, 2]
    close(got, want)
    close(row, want[2])


def test_float_arrays_are_positions_and_bool_arrays_are_masks():
    a = nd.array([5, 6, 7])
    close(a[a > 5], [5, 6, 6])
    close(a[np.array([True, False, True])], [5, 7])
    close(a[..., -1], [7])


@pytest.mark.parametrize("key", [3, -4, [0, 3], (0, 0, 0), 1.5, (..., ...)])
def test_bad_keys(key):
    a = nd.zeros((3, 2))
    with pytest.raises(IndexError):
        a[key]
    with pytest.raises(IndexError):
        a[key] = 1
    with pytest.raises(IndexError, match="out of range"):
        a[nd.array([3])]


def test_a_value_of_the_wrong_shape_changes_nothing():
    a = nd.zeros((3, 2))
    for key in (slice(None), 0, [0, 1]):
        with pytest.raises(ValueError, match="cannot be assigned"):
            a[key] = nd.ones(5)
    close(a, np.zeros((3, 2)))


@pytest.mark.parametrize("key", [slice(0, 2), slice(0, 9), (slice(None), slice(None)), ...])
def test_a_slice_that_covers_everything_is_a_view_like_any_other(key):
    x = leaf(np.ones((2, 3), "float32"))
    whole = x[key]
    with autograd.record():
        y = whole * x
    y.backward()
    close(x.grad, np.ones((2, 3)))
    assert whole.grad is None
    whole[:] = 4
    close(x, np.full((2, 3), 4))


MASKS = {"list": np.ndarray.tolist, "numpy": np.asarray, "jax": jnp.asarray, "nd": lambda x: nd.array(x, dtype="bool")}


@pytest.mark.parametrize("kind", MASKS)
@pytest.mark.parametrize("before", [(), (slice(None),), (None, 1), (...,)], ids=["first", "slice", "none", "dots"])
def test_a_mask_is_read_and_written_or_refused_as_in_numpy(kind, before):
    for shape in [(2,), (3,), (4,), (1,), (3, 4), (4, 2), (3, 1), (4, 3), (3, 4, 2, 1)]:
        want, mask = rand(0, 3, 4, 2), np.arange(np.prod(shape)).reshape(shape) == 0
        x, key = nd.array(want), (*before, MASKS[kind](mask))
        try:
            part = want[(*before, mask)]
        except IndexError:
            with pytest.raises(IndexError, match=r"mask of shape|too many"):
                x[key]
            with pytest.raises(IndexError, match=r"mask of shape|too many"):
                x[key] = 0
        else:
            close(x[key], part)
            x[key] = want[(*before, mask)] = 0
        close(x, want)


def test_a_mask_of_another_length_is_refused_when_compiled():
    net = nn.HybridLambda(lambda F, x: x[[True, False]])
    net.hybridize()
    close(net(nd.array([5, 6])), [5])
    with pytest.raises(IndexError, match="mask of shape"):
        net(nd.ones(3))
