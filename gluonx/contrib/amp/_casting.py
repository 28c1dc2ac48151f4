"""Which operators work in which precision."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Mapping
from typing import Any

from ..._core import Policy, set_default_policy, state_of
from ..._defaults import takes_device
from ..._dtypes import FLOAT32, HALVES, as_dtype
from ..._errors import UsageError
from ...block import HybridBlock
from ...ops import OPERATORS, largest_whole

_LOW = ("Convolution", "Deconvolution", "FullyConnected", "RNN", "_internal._einsum", "batch_dot", "dot", "matmul")
# Their range or their sums need float32.
_FULL = """
    CTCLoss L2Normalization LRN MakeLoss SoftmaxActivation SoftmaxOutput arccos arcsin arctanh broadcast_power cosh
    cumsum erfinv exp expm1 gamma gammaln log log10 log1p log2 log_softmax mean moments nanprod nansum norm power prod
    rcbrt reciprocal rsqrt sinh smooth_l1 softmax softmax_cross_entropy softmin square sum tan topk argsort argmax
    argmax_channel argmin
""".split()
# Their results are masks, or the start of a count or a position, which the next sum or product would round in 16 bits.
_COMPARISONS = "equal not_equal greater greater_equal lesser lesser_equal logical_and logical_or logical_xor".split()
_FULL += [*_COMPARISONS, *(f"_internal._{name}_scalar" for name in _COMPARISONS)]
_FULL += """
    logical_not contrib.isfinite contrib.isinf contrib.isnan zeros_like ones_like round rint ceil floor trunc fix
    random.poisson_like random.negative_binomial_like random.generalized_negative_binomial_like
""".split()
# They make or convert positions and boxes, and so cannot be asked to work in 16 bits.
_POSITIONS = """
    GridGenerator ravel_multi_index unravel_index contrib.arange_like contrib.bipartite_matching contrib.box_decode
    contrib.box_encode contrib.box_iou contrib.box_nms contrib.MultiBoxDetection contrib.MultiBoxPrior
    contrib.MultiBoxTarget contrib.MultiProposal
""".split()
_FULL += _POSITIONS
# They take 16-bit data beside float32 parameters, or say themselves what dtype they give.
_AS_GIVEN = ["BatchNorm", "contrib.SyncBatchNorm", "_internal._normalize_shard", "amp_cast", "amp_multicast", "cast"]


def list_lp16_ops(target_dtype: Any = "float16") -> list[str]:
    """The operators that work in 16 bits."""
    return list(_LOW)


def list_fp32_ops(target_dtype: Any = "float16") -> list[str]:
    """The operators that work in float32. Those on neither list use the widest dtype among their inputs."""
    return list(_FULL)


def _canonical(names: Iterable[str] | None) -> set[str]:
    paths = [name.replace("_contrib_", "contrib.") for name in names or ()]
    if unknown := [path for path in paths if path not in OPERATORS]:
        raise UsageError(f"There is no operator {unknown[0]!r}. Use the names of nd, such as 'Convolution'.")
    return {OPERATORS[path].name for path in paths}


def _check_range(start: float, stop: float | None, step: float, dtype: Any, **others: Any) -> None:
    """``arange(n, dtype=x.dtype)`` is exact until mixed precision makes ``x`` 16 bits wide."""
    if dtype in HALVES and start % 1 == step % 1 == 0 and max(abs(start), abs(stop or 0)) > largest_whole(dtype) + 1:
        raise ValueError(f"{dtype} rounds positions beyond {largest_whole(dtype)}. Leave dtype out, for float32.")


def _policy(target_dtype: Any, low_ops: Any, conditional_fp32_ops: Any, fp32_ops: Any) -> Policy:
    dtype = as_dtype(target_dtype)
    if dtype not in HALVES:
        raise UsageError(f"target_dtype must be 'float16' or 'bfloat16', not {target_dtype!r}.")
    if refused := sorted(_canonical(low_ops).intersection(_POSITIONS)):
        raise UsageError(f"{refused[0]} gives positions, which {dtype} would round. Take it off the 16-bit operators.")
    # Attention follows its projections, whatever the dtype of its mask, lengths and cache.
    attention = [f"contrib.{name}" for name in ("dot_product_attention", "cached_attention", "write_cache")]
    dtypes = dict.fromkeys(_FULL, FLOAT32) | dict.fromkeys(_LOW, dtype) | dict.fromkeys(attention)
    dtypes |= dict.fromkeys(_canonical(low_ops), dtype) | dict.fromkeys(_canonical(fp32_ops), FLOAT32)
    conditions = [("Activation", "act_type", ["softrelu"]), *(conditional_fp32_ops or ())]
    conditions = [(_canonical([name]), argument, values) for name, argument, values in conditions]

    def choose(name: str, static: Mapping[str, Any]) -> Any:
        if name == "arange":
            _check_range(**static)
        if any(name in names and static.get(argument) in values for names, argument, values in conditions):
            return FLOAT32
        if name.startswith("linalg."):
            return dtypes.get(name, FLOAT32)
        return None if name in _AS_GIVEN or "_update" in name else dtypes.get(name, "widest")

    return Policy(dtype, choose)


def init(
    target_dtype: Any = "float16",
    target_precision_ops: Any = None,
    conditional_fp32_ops: Any = None,
    fp32_ops: Any = None,
) -> None:
    """Have operators cast their inputs from now on, in the whole process.

    Args:
        target_dtype: ``"bfloat16"``, or ``"float16"``, which needs ``init_trainer`` and ``scale_loss`` too.
        target_precision_ops, fp32_ops: The names of further operators to run in that dtype, and in float32.
        conditional_fp32_ops: Triples ``(operator, argument, values)`` that run in float32.
    """
    set_default_policy(_policy(target_dtype, target_precision_ops, conditional_fp32_ops, fp32_ops))
    vars(sys.modules[__package__])["_amp_initialized"] = True


def turn_off() -> None:
    """Undo ``init``."""
    set_default_policy(None)
    vars(sys.modules[__package__])["_amp_initialized"] = False


class ConvertedBlock(HybridBlock):
    """What ``convert_hybrid_block`` makes. A pickle keeps its ``options``, from which the policy is made again."""

    def __init__(self, block: HybridBlock, *options: Any) -> None:
        super().__init__(prefix="")
        self.block, self._options, self._policy = block, options, _policy(*options)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_policy": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _policy=_policy(*state["_options"]))

    def _collect_params_with_prefix(self, prefix: str = "") -> Any:
        return self.block._collect_params_with_prefix(prefix)

    def forward(self, *args: Any) -> Any:
        with state_of(policy=self._policy):
            return self.block(*args)


@takes_device
def convert_hybrid_block(
    block: HybridBlock,
    target_dtype: Any = "float16",
    target_dtype_ops: Any = None,
    fp32_ops: Any = None,
    conditional_fp32_ops: Any = None,
    ctx: Any = None,
) -> HybridBlock:
    """A hybridized block that runs ``block`` in mixed precision, on ``ctx`` if given. They share their parameters."""
    operators = (list(each or ()) for each in (target_dtype_ops, conditional_fp32_ops, fp32_ops))
    converted = ConvertedBlock(block, target_dtype, *operators)
    if ctx is not None:
        converted.reset_ctx(ctx)
    converted.hybridize()
    return converted
