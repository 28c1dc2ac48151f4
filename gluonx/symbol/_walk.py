"""Running a graph's nodes in order, and finding the sizes that it leaves unknown.

A 0 in the shape of a fill or of a variable, or -1 in NumPy mode, is such a size. What depends on one waits, and is
only traced, with a large prime in its place. When an operator refuses that, the sizes that it meets there are tried
until it takes one. So each operator is its own rule, and the answer travels back through any nodes in between, as it
does in MXNet.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

from .. import nd, numpy
from .._core import ArrayType, Deferred, DeferredInitializationError, Program, call, state_of, types_of
from .._dtypes import as_dtype
from .._errors import OperatorError
from ..context import cpu
from ..formats import Node
from ._forms import IN_NUMPY_MODE, Declared, form_of
from ._text import checked_shape, options_of

_MOST_GUESSES = 200
# An axis of the output of a node that starts with unknown sizes.
_Unknown: TypeAlias = tuple[Node, int]
_Sizes: TypeAlias = Mapping[_Unknown, Any]


class _Unsettled(NamedTuple):
    """In place of a type: a variable that the operator's own rule may settle."""

    declared: tuple[int, ...] | None


def run_node(node: Node, arrays: list[Any]) -> list[Any]:
    """The outputs of an operator's node."""
    form: Any = form_of(node.op)
    try:
        result = (IN_NUMPY_MODE.get(node.op, form.run) if node.is_np else form.run)(node, arrays)
    except (OperatorError, TypeError) as error:
        raise OperatorError(f"At the node '{node.name}': {error}") from error
    return activated(node, list(result) if isinstance(result, (list, tuple)) else [result])


def activated(node: Node, outputs: list[Any]) -> list[Any]:
    """The outputs, after the activation that the node has built in."""
    return [nd.relu(outputs[0]), *outputs[1:]] if node.op == "_contrib_BatchNormWithReLU" else outputs


def unsized_shape(node: Node) -> tuple[int, ...] | None:
    """The shape of a fill or a sampler, if it has unknown sizes."""
    if node.inputs or "shape" not in node.options or not _fills(node):
        return None
    shape = options_of(node)["shape"]
    sizes = shape if isinstance(shape, tuple) else (shape,)
    return checked_shape(sizes, f"the node '{node.name}'") if -1 in sizes or (0 in sizes and not node.is_np) else None


def _fills(node: Node) -> bool:
    return node.op in ("_npi_zeros", "_npi_ones") or isinstance(form_of(node.op), Declared)


def zeros_of(shape: tuple[int, ...], dtype: Any) -> Any:
    """``nd.zeros``, but with no axes for the shape ``()``."""
    return nd.zeros(shape, dtype=dtype) if shape else numpy.zeros((), dtype).as_nd_ndarray()  # type: ignore[attr-defined]


def _fill(node: Node, shape: tuple[int, ...]) -> Any:
    if node.is_np:
        return run_node(dataclasses.replace(node, options=node.options | {"shape": str(shape)}), [])[0]
    form: Any = form_of(node.op)
    keywords = {key: value for key, value in form.keywords(options_of(node)).items() if key in form.op.arguments}
    return call(nd.NDArray, form.op, (), keywords | {"shape": shape})


def traced(function: Callable[[], list[Any]]) -> list[ArrayType] | None:
    """The types of the arrays that ``function`` would give, if they are settled."""
    found: list[list[ArrayType]] = []

    def trace() -> None:
        with contextlib.suppress(DeferredInitializationError):
            outputs = function()
            if not any(isinstance(output, Deferred) for output in outputs):
                found.append(types_of(outputs))

    with state_of(export=None, recording=False, training=False):
        Program(nd.NDArray, "infer_shape", trace, [], cpu(), shapes_only=True, pooling=False)
    return found[-1] if found else None


def _stand_in(kind: Any, dtype: Any) -> Any:
    if isinstance(kind, _Unsettled):
        return Deferred("", kind.declared, functools.partial(nd.zeros, dtype=dtype), nd.NDArray)
    return zeros_of(*kind)


class Walk:
    """``values`` has the outputs of the nodes that have run, and of the variables. ``run(node, arrays)`` runs a node.

    ``dtypes`` is asked about arrays that have yet to be made. With ``partial``, a node whose inputs' shapes do not
    follow is left out.
    """

    def __init__(
        self, run: Callable[[Node, list[Any]], list[Any]], dtypes: Callable[[], Mapping[Node, Any]], partial: bool
    ) -> None:
        self.values: dict[Node, list[Any]] = {}
        self._run, self._dtypes, self._partial = run, functools.cache(dtypes), partial
        # The nodes that wait, in order, with the types that they have under ``_sizes``.
        self._waiting: dict[Node, list[ArrayType] | None] = {}
        self._refusals: dict[Node, OperatorError] = {}
        self._unsized: dict[Node, Deferred] = {}
        self._sizes: dict[_Unknown, Any] = {}
        self._primes: list[int] = []
        self._traces: dict[Any, list[ArrayType] | None] = {}
        # Results that have the shape of a variable that nothing has settled yet, and that variable.
        self._derived: list[tuple[Deferred, Deferred]] = []

    def step(self, node: Node) -> None:
        """Run an operator's node, now or once the sizes that it depends on are known."""
        if shape := unsized_shape(node):
            self._open(node, Deferred(node.name, shape, functools.partial(_fill, node), nd.NDArray))
        elif any(source in self._waiting for source, _ in node.inputs):
            self._waiting[node] = None
            try:
                self._waiting[node] = self._types(node, self._sizes, self._waiting)
            except OperatorError as error:
                if not any(map(self._adopt, itertools.islice(self._guesses(node), _MOST_GUESSES))):
                    self._refusals[node] = error
        elif all(source in self.values for source, _ in node.inputs):
            try:
                self._run_now(node)
            except DeferredInitializationError:
                inputs = ((source, self.values[source][index]) for source, index in node.inputs)
                source, array = next(((n, x) for n, x in inputs if _is_unsettled(x)), (node, None))
                if array is not None and array.declared and not all(array.declared):
                    self._open(source, self.values.pop(source)[0])
                    self.step(node)
                elif not self._partial:
                    raise

    def finish(self) -> None:
        """Settle the sizes that are only ever broadcast. Raise if a node cannot run, or others stay unknown."""
        for node in list(filter(_broadcasts, self._waiting)):
            shapes = self._input_shapes(node) if node in self._waiting else []
            primes = self._primes_in([self._shape(each, self._sizes) for each in self._unsized if unsized_shape(each)])
            guess = {prime: 1 for prime in self._primes_in(shapes) if prime in primes}
            for shape, other in itertools.permutations(shapes, 2):
                pairs = zip(shape, self._stretched(shape, other), strict=True)
                guess |= {old: new for old, new in pairs if old in guess and old != new}
            if guess:
                self._adopt(guess)
        for result, source in self._derived:
            if source.array is not None:
                result.settle(source.array.shape)
        unsized = [node for node in self._waiting if node in self._unsized]
        if variables := [node for node in unsized if not unsized_shape(node)]:
            if not self._partial:
                raise self._unsized[variables[0]].unknown("the graph")
        elif refused := [node for node in self._waiting if node in self._refusals]:
            error = self._refusals[refused[0]]
            sizes = " and ".join(str(prime) for prime in self._primes if str(prime) in str(error))
            raise OperatorError(f"{error}" + (f" No size fits in place of {sizes}, which is unknown." if sizes else ""))
        elif unsized and not self._partial:
            raise OperatorError(
                f"The node '{unsized[0].name}' has the shape {unsized_shape(unsized[0])}. In a graph a 0 stands for "
                "an unknown size, and no operator tells this one. Give the whole shape."
            )

    def _run_now(self, node: Node) -> None:
        arrays = [self.values[source][index] for source, index in node.inputs]
        outputs = self.values[node] = self._run(node, arrays)
        if isinstance(outputs[0], Deferred):
            self._derived.append((outputs[0], next(x for x in arrays if isinstance(x, Deferred))))

    def _open(self, node: Node, array: Deferred) -> None:
        self._unsized[node] = array
        for axis in (axis for axis, size in enumerate(array.declared or ()) if not size):
            odd = itertools.count(self._primes[-1] + 2 if self._primes else 1_000_003, 2)
            self._primes.append(next(n for n in odd if all(n % k for k in range(3, math.isqrt(n) + 1, 2))))
            self._sizes[node, axis] = self._primes[-1]
        self._waiting[node] = self._types(node, self._sizes, self._waiting)

    def _shape(self, node: Node, sizes: _Sizes) -> tuple[int, ...]:
        return tuple(size or sizes[node, axis] for axis, size in enumerate(self._unsized[node].declared or ()))

    def _inputs(self, node: Node, waiting: Mapping[Node, Any]) -> list[Any]:
        """The type of each input, or None where that does not follow."""

        def kind(source: Node, index: int) -> Any:
            if source not in self.values:
                return (types := waiting.get(source)) and types[index]
            value = self.values[source][index]
            return _Unsettled(value.declared) if _is_unsettled(value) else types_of([value])[0]

        return [kind(*entry) for entry in node.inputs]

    def _input_shapes(self, node: Node) -> list[tuple[int, ...]]:
        return [kind[0] for kind in self._inputs(node, self._waiting) if kind and not isinstance(kind, _Unsettled)]

    def _types(self, node: Node, sizes: _Sizes, waiting: Mapping[Node, Any]) -> list[ArrayType] | None:
        """The types of a waiting node's outputs. Raises if it refuses its inputs."""
        if node in self._unsized:
            return [(self._shape(node, sizes), as_dtype(self._dtypes().get(node)))]
        kinds = self._inputs(node, waiting)
        if None in kinds:
            return None
        if (key := (node, *kinds)) not in self._traces:
            dtypes = [self._dtypes().get(source) for source, _ in node.inputs]
            if _broadcasts(node) and not any(isinstance(kind, _Unsettled) for kind in kinds):
                kinds = [(self._stretched(a[0], b[0]), a[1]) for a, b in (kinds, kinds[::-1])]
            self._traces[key] = traced(lambda: run_node(node, list(map(_stand_in, kinds, dtypes))))
        return self._traces[key]

    def _stretched(self, shape: tuple[int, ...], other: tuple[int, ...]) -> tuple[int, ...]:
        """With the other's sizes for unknown ones. Broadcasting takes 1 too, so a stricter operator is to decide."""
        pairs = zip(shape[::-1], itertools.chain(other[::-1], itertools.repeat(1)), strict=False)
        sizes = [b if b != 1 and self._primes_in([(a,)]) and not self._primes_in([(b,)]) else a for a, b in pairs]
        return tuple(sizes[::-1])

    def _primes_in(self, shapes: Sequence[tuple[int, ...]]) -> list[int]:
        return [prime for prime in self._primes if any(_has(size, prime) for shape in shapes for size in shape)]

    def _guesses(self, node: Node) -> Iterator[dict[int, Any]]:
        """Sizes for the primes that reach the node. Those that decide the fewest come first."""
        shapes = self._input_shapes(node)
        target = options_of(node).get("shape")
        asked = [target] if isinstance(target, tuple) and min(target, default=0) > 0 else []
        candidates: dict[int, list[Any]] = {}
        for prime in self._primes_in(shapes):
            found = []
            for shape, other in itertools.permutations(shapes + asked, 2):
                aligned = list(zip(shape[::-1], other[::-1], strict=False))
                pairs = [*aligned, *itertools.product(shape, other), (math.prod(shape), math.prod(other))]
                for rank, (ours, theirs) in enumerate(pairs):
                    if _has(ours, prime) and not _has(theirs, prime):
                        size = theirs // (ours // prime)
                        if size * (ours // prime) == theirs:
                            found.append((rank >= len(aligned), size))
            ranked = sorted(found, key=lambda each: each[0])  # those on the same axis first
            candidates[prime] = list(dict.fromkeys(size for _, size in ranked))
        for count in range(1, len(candidates) + 1):
            for primes in itertools.combinations(candidates, count):
                for chosen in itertools.product(*(candidates[prime] for prime in primes)):
                    if not any(_has(size, prime) for size in chosen for prime in primes):
                        yield dict(zip(primes, chosen, strict=True))

    def _adopt(self, guess: Mapping[int, Any]) -> bool:
        """Put these sizes in place of their primes, if all waiting nodes take them, and run those that can run now."""
        sizes = dict(self._sizes)
        for prime, new in guess.items():
            sizes = {key: size // prime * new if _has(size, prime) else size for key, size in sizes.items()}
        waiting: dict[Node, list[ArrayType] | None] = {}
        for node in self._waiting:
            try:
                waiting[node] = self._types(node, sizes, waiting)
            except OperatorError:
                if node not in self._refusals:
                    return False
                waiting[node] = None
        self._sizes, self._waiting = sizes, waiting
        self._primes = [prime for prime in self._primes if prime not in guess]
        for node in list(waiting):
            if node not in self._waiting:
                continue
            if node in self._unsized:
                if not self._primes_in([shape := self._shape(node, self._sizes)]):
                    self.values[node] = [self._unsized[node].settle(shape)]
                    del self._waiting[node]
            elif not any(source in self._waiting for source, _ in node.inputs):
                del self._waiting[node]
                self.step(node)
        return True


def _has(size: Any, prime: int) -> bool:
    return isinstance(size, int) and size > 0 and size % prime == 0


def _broadcasts(node: Node) -> bool:
    is_of_nd = node.op.startswith("broadcast_") and node.op != "broadcast_like"
    return len(node.inputs) == 2 and (is_of_nd or getattr(form_of(node.op), "broadcasts", False))


def _is_unsettled(value: Any) -> bool:
    return isinstance(value, Deferred) and value.array is None
