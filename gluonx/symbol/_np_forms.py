"""Running the operators of graphs in NumPy mode, on the functions of ``np`` and ``npx``."""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import Callable, Collection, Sequence
from typing import Any

from .. import nd
from .._core import as_kind, check_values
from .._dtypes import as_dtype
from .._errors import OperatorError
from ..formats import Node, Numbered
from ..ops import Complaint, Fault
from ._forms import IN_NUMPY_MODE, SPECIAL, Custom, Form, Options
from ._np_table import BINARY, ROWS, Row, function_at, np, npx
from ._text import from_text, options_of

_TRUTHS = """
    all any equal greater greater_equal isfinite isinf isnan isneginf isposinf less less_equal logical_not not_equal
    constraint_check
""".split()
_DTYPES = dict.fromkeys(_TRUTHS, "bool") | dict.fromkeys(("argmax", "argmin", "diag_indices_from", "choice"), "int64")


def _pieces(options: Options) -> int:
    return options.get("sections") or len(options["indices"])


_COUNTS: dict[str, Callable[[Options], int]] = {
    **dict.fromkeys(("_npi_eigh", "_linalg_slogdet"), lambda _: 2),
    **dict.fromkeys(("_npi_hsplit", "_npi_dsplit"), _pieces),
    **{f"_np_atleast_{n}d": lambda options: options["num_args"] for n in (1, 2, 3)},
    "_npi_average": lambda options: 2 if options.get("returned") else 1,
    "_npi_svd": lambda _: 3,
}


class Function(Form):
    """``function(*inputs, **options)`` on ``np``'s arrays. Its options are its keyword-only arguments by default."""

    def __init__(self, op: str, function: Callable[..., Any], known: Collection[str] | None = None) -> None:
        self.op, self.function, self._known = op, function, known
        self.broadcasts = any(op == both for both, _, _ in BINARY.values())

    def _keywords(self, node: Node) -> dict[str, Any]:
        return {key: value for key, value in options_of(node).items() if key not in ("ctx", "num_args")}

    def outputs(self, options: Options) -> Sequence[str]:
        count = _COUNTS[self.op](options) if self.op in _COUNTS else 1
        return ("output",) if count == 1 else Numbered(count)

    def dtype(self, node: Node) -> Any:
        found = options_of(node).get("dtype") or _DTYPES.get(self.op.split("_", 2)[-1].removesuffix("_scalar"))
        return found and as_dtype(found)

    def lacks(self, node: Node) -> list[str]:
        known = inspect.getfullargspec(self.function).kwonlyargs if self._known is None else self._known
        given = (key for key, value in self._keywords(node).items() if value is not None)
        return [f"{self.op} with the option {key}" for key in given if key not in known]

    def run(self, node: Node, arrays: list[Any]) -> Any:
        keywords = self._keywords(node)
        if self._known is None:
            known = inspect.getfullargspec(self.function).kwonlyargs
            keywords = {key: value for key, value in keywords.items() if key in known}
        try:
            return as_kind(nd.NDArray, self.function(*as_kind(np.ndarray, arrays), **keywords))
        except (ValueError, ZeroDivisionError, StopIteration) as error:
            raise OperatorError(f"{self.op}: {error or 'it lacks an input'}") from error


def _of_row(row: Row) -> Function:
    names = {each.option: each.name for each in row.arguments if not each.mark and each.name != "out"}

    def run(*arrays: Any, **options: Any) -> Any:
        inputs = [list(arrays)] if row.arguments[0].mark == "*" else arrays
        return function_at(row.path)(*inputs, **{names[key]: value for key, value in options.items() if key in names})

    return Function(row.op, run, names)


def _with_number(name: str, is_left: bool) -> Callable[..., Any]:
    def run(x: Any, *, scalar: float = 1, is_int: bool = True) -> Any:
        number = int(scalar) if is_int and float(scalar).is_integer() else float(scalar)
        return function_at(name)(*((number, x) if is_left else (x, number)))

    return run


def _splitter(usual: int) -> Callable[..., Any]:
    def run(x: Any, *, indices: Any, axis: int = usual, squeeze_axis: bool = False, sections: int = 0) -> Any:
        parts = np.array_split(x, sections or indices[1:], axis)
        return [part.squeeze(axis) for part in parts] if squeeze_axis else list(parts)

    return run


def _hsplit(x: Any, *, indices: Any, axis: int = 1, squeeze_axis: bool = False, sections: int = 0) -> Any:
    return _splitter(1)(x, indices=indices, axis=min(axis, x.ndim - 1), squeeze_axis=squeeze_axis, sections=sections)


def _broadcast_to(x: Any, *, shape: Any) -> Any:
    """-2 keeps a size."""
    sizes = shape if isinstance(shape, tuple) else (shape,)
    return np.broadcast_to(x, [x.shape[axis] if size == -2 else size for axis, size in enumerate(sizes, -len(sizes))])


def _norm(x: Any, *, ord: Any = 2, axis: Any = None, keepdims: bool = False, flag: int = -1) -> Any:
    """``flag`` stands for the orders that are no numbers."""
    return np.linalg.norm(x, {-2: None, 1: None, 2: "nuc"}.get(flag, ord), axis, keepdims)


def _pinv(a: Any, rcond: Any, *, hermitian: bool = False) -> Any:
    """With a limit for each matrix, which ``np.linalg.pinv`` does not take."""
    u, s, vt = np.linalg.svd(a)
    kept = s > np.expand_dims(rcond, -1) * s.max(-1, keepdims=True)
    return ((u * np.expand_dims(kept / np.where(kept, s, 1), -2)) @ vt).swapaxes(-1, -2)


def _average(x: Any, weights: Any = None, *, axis: Any = None, returned: bool = False, weighted: bool = True) -> Any:
    return np.average(x, axis, weights if weighted else None, returned)


def _percentile(
    x: Any,
    q: Any = None,
    *,
    axis: Any = None,
    interpolation: str = "linear",
    keepdims: bool = False,
    q_scalar: Any = None,
) -> Any:
    return np.percentile(x, q if q_scalar is None else q_scalar, axis, method=interpolation, keepdims=keepdims)


def _ediff1d(x: Any, *ends: Any, **options: Any) -> Any:
    rest = iter(ends)
    begin, end = (next(rest) if options.get(f"{at}_arr_given") else options.get(f"{at}_scalar") for at in _ENDS)
    return np.ediff1d(x, end, begin)


def _insert(x: Any, values: Any = None, **options: Any) -> Any:
    at = options.get("int_ind")
    at = slice(*map(options.get, ("start", "stop", "step"))) if at is None else at
    return np.insert(x, at, options.get("val") if values is None else values, options.get("axis"))


def _insert_at(x: Any, values: Any, at: Any, *, axis: int | None = None) -> Any:
    """``insert`` at positions that are an input, and so unknown while it compiles."""
    x, axis, at = (x.ravel() if axis is None else x), axis or 0, at.astype("int32")
    new, size = values.astype(x.dtype), x.shape[axis]
    new = new.reshape((1,) * (x.ndim - new.ndim) + new.shape)
    new = np.moveaxis(new, 0, axis) if at.ndim == 0 else new
    shape = list(x.shape)
    shape[axis] = count = new.shape[axis] if at.size == 1 else at.size
    # A stable sort puts each new entry before the old one at its position.
    places = np.concatenate([np.broadcast_to(np.where(at < 0, at + size, at), count), np.arange(size, dtype="int32")])
    return np.take(np.concatenate([np.broadcast_to(new, shape), x], axis), np.argsort(places), axis, "clip")


def _pad(x: Any, *, pad_width: Any, mode: str = "constant", constant_value: Any = 0, reflect_type: str = "even") -> Any:
    if isinstance(pad_width, str):  # a tuple of pairs
        pad_width = from_text(f"({pad_width.translate(dict.fromkeys(b'()[]'))})")
    pairs = list(zip(pad_width[::2], pad_width[1::2], strict=True))
    extra = {"constant": {"constant_values": constant_value}}
    extra |= {name: {"reflect_type": reflect_type} for name in ("reflect", "symmetric")}
    return np.pad(x, pairs, mode, **extra.get(mode, {}))


def _constraint_check(x: Any, *, msg: Any = "Constraint violated.") -> Any:
    complaint = Complaint(ValueError, str(msg).replace("{", "{{").replace("}", "}}"))
    check_values(lambda holds: [Fault(holds == 0, holds, complaint)], [x.astype("int32")])
    return x.all()


def _symmetric(a: Any, triangle: str) -> Any:
    lower = np.tril(a if triangle == "L" else a.swapaxes(-1, -2))
    return lower + np.tril(lower, -1).swapaxes(-1, -2)


def _sampler(op: str, function: Callable[..., Any], names: str) -> Function:
    """Each parameter that the options leave at None is an input."""

    def run(*arrays: Any, **options: Any) -> Any:
        rest = iter(arrays)
        given = [next(rest) if options.get(name) is None else options[name] for name in names.split()]
        return function(*given, options.get("size"), dtype=options.get("dtype"))

    return Function(op, run, (*names.split(), "size", "dtype"))


def _bernoulli(
    x: Any = None, *, prob: Any = None, logit: Any = None, is_logit: bool, size: Any = None, dtype: Any = None
) -> Any:
    given = x if x is not None else logit if is_logit else prob
    return npx.random.bernoulli(**{"logit" if is_logit else "prob": given}, size=size, dtype=dtype)


def _choice(*arrays: Any, a: Any = None, size: Any = None, replace: bool = True, weighted: bool = False) -> Any:
    return np.random.choice(len(arrays[0]) if a is None else a, size, replace, arrays[-1] if weighted else None)


def _unravel(indices: Any, *, shape: Any) -> Any:
    sizes = shape if isinstance(shape, tuple) else (shape,)
    strides = list(itertools.accumulate(sizes[:0:-1], lambda a, b: a * b, initial=1))[::-1]
    return np.stack([indices // stride % size for stride, size in zip(strides, sizes, strict=True)])


_ENDS = ("to_begin", "to_end")
_IRREGULAR: dict[str, Callable[..., Any]] = {
    **{f"_np_atleast_{n}d": lambda *xs, _n=n: [function_at(f"atleast_{_n}d")(x) for x in xs] for n in (1, 2, 3)},
    "_npi_average": _average,
    "_npi_bernoulli": _bernoulli,
    "_npi_broadcast_to": _broadcast_to,
    "_npi_choice": _choice,
    "_npi_cholesky": lambda a: np.linalg.cholesky(a),
    "_npi_diag_indices_from": lambda a: np.stack(np.diag_indices_from(a)),
    "_npi_dsplit": _splitter(2),
    "_npi_eigh": lambda a, *, UPLO="L": list(np.linalg.eigh(_symmetric(a, UPLO))),
    "_npi_eigvalsh": lambda a, *, UPLO="L": np.linalg.eigvalsh(_symmetric(a, UPLO)),
    "_npi_einsum": lambda *xs, subscripts, optimize=0: np.einsum(subscripts, *xs),
    "_npi_hsplit": _hsplit,
    "_npi_identity": lambda *, shape, dtype=None: np.eye(*shape, dtype=dtype),
    "_npi_insert_tensor": _insert_at,
    "_npi_ldexp": lambda x, y: x * 2.0**y,  # the exponent need not be whole
    "_npi_ldexp_scalar": lambda x, *, scalar, is_int=True: x * 2.0**scalar,
    "_npi_norm": _norm,
    "_npi_pad": _pad,
    "_npi_percentile": _percentile,
    "_npi_pinv": _pinv,
    "_npi_pinv_scalar_rcond": lambda a, *, rcond=1e-15, hermitian=False: np.linalg.pinv(a, rcond, hermitian),
    "_npi_rint": lambda x: nd.rint(x),  # which rounds halves down
    "_npi_rldexp_scalar": lambda x, *, scalar, is_int=True: scalar * 2.0**x,
    "_npi_rot90": lambda m, *, k=1, axes=(0, 1): np.rot90(m, k, axes or (0, 1)),
    "_npi_svd": lambda a: list(np.linalg.svd(a)),
    "_npi_tensordot": lambda a, b, *, a_axes_summed, b_axes_summed: np.tensordot(a, b, (a_axes_summed, b_axes_summed)),
    "_npi_where_lscalar": lambda condition, y, *, scalar: np.where(condition, scalar, y).astype(y.dtype, copy=False),
    "_npi_where_rscalar": lambda condition, x, *, scalar: np.where(condition, x, scalar).astype(x.dtype, copy=False),
    "_npi_where_scalar2": lambda condition, *, x, y: np.where(condition, float(x), float(y)),
    "_npx_constraint_check": _constraint_check,
}
_SAMPLERS = """
    uniform:low,high normal:loc,scale gamma:shape,scale gumbel:loc,scale logistic:loc,scale exponential:scale
    rayleigh:scale weibull:a pareto:a powerd:a uniform_n:low,high normal_n:loc,scale
""".split()
# MXNet writes these as custom operators of its own.
_FALLBACKS: dict[str, Callable[..., Any]] = {
    "empty_like_fallback": lambda a, *, dtype=None, order="C", subok=False: np.zeros_like(a, dtype),
    "mvn_fallback": lambda mean, cov, *, size=None: np.random.multivariate_normal(mean, cov, size),
    "resize_fallback": lambda a, *, new_shape: np.resize(a, new_shape),
    "unravel_index_fallback": _unravel,
}


class _CustomOrFallback(Custom):
    @staticmethod
    def _fallback(node: Node) -> tuple[Function, Node]:
        options = dict(node.options)
        name = options.pop("op_type")
        return Function(name, _FALLBACKS[name]), Node(name, node.name, options=options)

    def states(self, node: Node) -> Sequence[int]:
        return () if node.options["op_type"] in _FALLBACKS else super().states(node)

    def lacks(self, node: Node) -> list[str]:
        return Function.lacks(*self._fallback(node)) if node.options["op_type"] in _FALLBACKS else super().lacks(node)

    def run(self, node: Node, arrays: list[Any]) -> Any:
        if node.options["op_type"] in _FALLBACKS:
            return Function.run(*self._fallback(node), arrays)
        return super().run(node, arrays)


def _slice(x: Any, *, begin: Any, end: Any, step: Any = None) -> Any:
    bounds = (each if isinstance(each, tuple) else (each,) for each in (begin, end, step))
    return x[tuple(itertools.starmap(slice, itertools.zip_longest(*bounds)))].copy()


def _take(a: Any, indices: Any, *, axis: int = 0, mode: str = "clip") -> Any:
    return np.take(a, indices, axis, mode)


def _forms() -> dict[str, Function]:
    plain = dict(_IRREGULAR)
    for name, (both, right, left) in BINARY.items():
        plain.setdefault(both, functools.partial(lambda f, x, y: f(x, y), function_at(name)))
        plain.setdefault(right, _with_number(name, is_left=False))
        if left.startswith("_npi_r"):  # any other is some function's operator for a number on the right
            plain.setdefault(left, _with_number(name, is_left=True))
    found = {row.op: _of_row(row) for row in ROWS} | {op: Function(op, function) for op, function in plain.items()}
    for name, _, names in (row.partition(":") for row in _SAMPLERS):
        function = getattr(npx.random if name.endswith("_n") else np.random, name.replace("powerd", "power"))
        found[f"_npi_{name}"] = _sampler(f"_npi_{name}", function, names.replace(",", " "))
    for op in ("_npi_insert_scalar", "_npi_insert_slice"):
        found[op] = Function(op, _insert, "val start stop step int_ind axis".split())
    ends = [f"{at}_{kind}" for at in _ENDS for kind in ("arr_given", "scalar")]
    return found | {"_npi_ediff1d": Function("_npi_ediff1d", _ediff1d, ends)}


_FORMS = _forms()
SPECIAL.update({op: form for op, form in _FORMS.items() if op.startswith("_np")}, Custom=_CustomOrFallback())
_SHARED: dict[str, Callable[..., Any]] = {"slice": _slice, "take": _take, "_split_v2": _splitter(1)}
IN_NUMPY_MODE.update(
    {op: form.run for op, form in _FORMS.items() if not op.startswith(("_np", "broadcast_"))},
    **{op: Function(op, function).run for op, function in _SHARED.items()},
)
