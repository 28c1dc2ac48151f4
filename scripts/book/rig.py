"""What the cases share: the same weights, samples and files on both libraries, and what d2l's loops plot."""

from __future__ import annotations

import contextlib
import functools
import random
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import mxnet as mx
import numpy
from d2l import mxnet as d2l
from mxnet import gluon, init, np

# A case yields the arrays, numbers and strings to compare.
Results = Iterator[Any]
TWO = [mx.cpu(0), mx.cpu(1)]
WORDS = "ant bee cat dog eel fox gnu hen".split()
_plotted: list[float] = []


def normal(*shape: int) -> Any:
    return np.array(numpy.random.normal(size=shape).astype("float32"))


def ids(count: int, *shape: int, dtype: str = "float32") -> Any:
    return np.array(numpy.random.randint(count, size=shape).astype(dtype))


def sentence(length: int) -> str:
    return " ".join(random.choices(WORDS, k=length))


def downloaded(name: str, text: str | None = None) -> Path:
    """A path in the folder that d2l takes for what it has downloaded and unpacked, holding ``text`` if given."""
    path = Path(d2l.download_extract(), name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if text is not None:
        path.write_text(text)
    return path


def plotted() -> numpy.ndarray:
    """The values that d2l's loops have drawn since the last call."""
    values = numpy.array(_plotted)
    _plotted.clear()
    if not values.size:
        raise RuntimeError("The loop drew nothing.")
    return values


def weights(net: Any) -> Any:
    """All of a network's values in one vector."""
    arrays = [each.data(each.list_ctx()[0]) for each in net.collect_params().values()]
    return numpy.concatenate([array.asnumpy().ravel() for array in arrays])


def fitted(model: Any, data: Any, epochs: int = 1, **options: Any) -> list[Any]:
    """The curves of ``d2l.Trainer``'s run, and the weights after it."""
    d2l.Trainer(epochs, **options).fit(model, data)
    curves = [numpy.array([point.y for point in line]) for line in model.board.data.values()]
    return [curves, model.parameters() if isinstance(model.parameters(), list) else weights(model)]


class Arrays(d2l.DataModule):
    """The same samples for training and validation."""

    def __init__(self, batch_size: int, *arrays: Any) -> None:
        super().__init__()
        self.batch_size, self.arrays = batch_size, arrays

    def get_dataloader(self, train: bool) -> Any:
        return self.get_tensorloader(self.arrays, train)


def _by_name(self: Any, name: str, array: Any) -> None:
    values = numpy.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, array.shape)
    array[:] = np.array((values * (array.size / len(array)) ** -0.5).astype("float32"))


def _refilled(sampler: Callable[..., Any], draw: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    state = numpy.random.get_state()
    like = sampler(*args, **kwargs)
    numpy.random.set_state(state)  # one sampler may call another
    return np.array(draw(size=like.shape), dtype=like.dtype, ctx=like.ctx)


def _drawing(self: Any, x: Any, y: Any, add: Callable[..., None] = d2l.Animator.add) -> None:
    add(self, x, y)
    _plotted.extend(float(each) for each in (y if isinstance(y, list | tuple) else [y]) if each is not None)


@contextlib.contextmanager
def repeatable() -> Iterator[None]:
    """The two libraries have different generators, so NumPy's stands in for both."""
    random.seed(0)
    numpy.random.seed(0)
    _plotted.clear()
    with contextlib.ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        stack.enter_context(mx.name.NameManager())
        stack.callback(d2l.plt.close, "all")
        for owner, name, value in [
            *((kind, "_init_weight", _by_name) for kind in (init.Normal, init.Uniform, init.Xavier)),
            *(
                (owner, name, functools.partial(_refilled, getattr(owner, name), draw))
                for owner, name, draw in [
                    (d2l, "normal", numpy.random.normal),
                    (d2l, "randn", numpy.random.normal),
                    (np.random, "normal", numpy.random.normal),
                    (np.random, "uniform", numpy.random.uniform),
                ]
            ),
            (d2l, "download_extract", lambda *_: folder),
            (d2l, "download", lambda *_: f"{folder}/file"),
            (d2l, "get_dataloader_workers", lambda: 0),
            (d2l.Animator, "add", _drawing),
            (d2l.display, "display", lambda figure: None),
        ]:
            stack.enter_context(mock.patch.object(owner, name, value))
        yield


def stacked(*layers: Any, hybrid: bool = False) -> Any:
    net = gluon.nn.HybridSequential() if hybrid else gluon.nn.Sequential()
    net.add(*layers)
    return net
