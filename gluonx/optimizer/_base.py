"""What all optimizers share: rates, multipliers, update counts and the registry of names."""

from __future__ import annotations

import inspect
import logging
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeVar

import numpy as np

from .._core import Kinds, Watched, as_kind, bounded_jit
from .._defaults import Default
from .._errors import UsageError
from ..nd import NDArray
from ._precision import HALVES, widen

_Class = TypeVar("_Class", bound=type)
_widen = bounded_jit(widen)
# Arguments by the names that other libraries give them.
_ELSEWHERE = {"lr": "learning_rate", "weight_decay": "wd", "eps": "epsilon"}


class Optimizer(Watched):
    """The base of optimizers. A subclass overrides ``create_state`` and ``update``.

    If it sets ``aggregate_num``, it is given lists of up to that many weights of one dtype. As in Gluon 2, it may
    instead define ``step(indices, weights, grads, states)``, which always gets lists.

    Args:
        rescale_grad: Multiplies each gradient first. A Trainer divides it by the batch size.
        param_idx2name: Names by index, which ``set_lr_mult`` and ``set_wd_mult`` can then use.
        wd: The weight decay.
        clip_gradient: If given, each element of a gradient is kept within plus and minus this.
        learning_rate: The rate, 0.01 by default. If it is given, it replaces a scheduler's ``base_lr``.
        lr_scheduler: Gives the rate from the number of the update.
        sym: A Symbol whose variables' attributes give multipliers.
        begin_num_update: How many updates to count as already done.
        multi_precision: Whether float16 and bfloat16 weights get a float32 master copy and float32 state.
        param_dict: Parameters by index. An ``lr_mult`` or ``wd_mult`` of theirs that is not 1 outranks all others.
        aggregate_num: The first value of that attribute.
        use_fused_step: Whether a subclass in Gluon 2's style runs its ``fused_step``, if it has one, or its ``step``.
            A built-in optimizer is always one compiled program.
        clip_global_norm: If given, a Trainer scales the rescaled gradients of all its parameters, summed over all
            devices, so that their joint 2-norm is at most this. That comes before ``clip_gradient``.
    """

    opt_registry: ClassVar[dict[str, type]] = {}
    _decayed: ClassVar[tuple[str, ...]] = ("_weight", "_gamma")

    _exposed = ("learning_rate", "lr", "wd", "num_update")
    use_fused_step = False
    clip_global_norm: float | None = None
    # Whether a Trainer sees to that.
    _is_clipped = False

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[Any, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: Any = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
        aggregate_num: int | None = None,
        use_fused_step: bool | None = None,
        *,
        clip_global_norm: float | None = None,
        **unknown: Any,
    ) -> None:
        if unknown:
            raise _no_such_argument(type(self), next(iter(unknown)))
        if clip_global_norm is not None:
            self.clip_global_norm = as_number("clip_global_norm", clip_global_norm)
            if not self.clip_global_norm > 0:
                raise UsageError(f"clip_global_norm must be above 0, not {clip_global_norm}. Pass None for no limit.")
        if not isinstance(param_idx2name, Mapping | None):
            raise UsageError(f"param_idx2name must be a dict of names by index, not {param_idx2name!r}.")
        if lr_scheduler is not None and not callable(lr_scheduler):
            raise TypeError(f"lr_scheduler must be an LRScheduler or a function of the update, not {lr_scheduler!r}.")
        self.rescale_grad = as_number("rescale_grad", rescale_grad)
        self.lr_scheduler = lr_scheduler
        self.lr: Any = None if learning_rate is None else as_number("learning_rate", learning_rate)
        if lr_scheduler is None and self.lr is None:
            self.lr = 0.01
        elif lr_scheduler is not None and self.lr is not None:
            _replace_base_lr(lr_scheduler, self.lr, not isinstance(learning_rate, Default))
        self.wd = as_number("wd", wd)
        self.clip_gradient = None if clip_gradient is None else as_number("clip_gradient", clip_gradient)
        self.begin_num_update = begin_num_update
        self.num_update = begin_num_update
        self._index_update_count: dict[Any, int] = {}
        self._all_index_update_counts = {0: self._index_update_count}
        self.multi_precision = multi_precision
        self.aggregate_num = aggregate_num or 0
        if use_fused_step is not None:
            self.use_fused_step = use_fused_step
        self.idx2name = dict(param_idx2name or {})
        self.sym_info: Any = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.param_dict = param_dict or {}
        self.set_lr_mult({})
        self.set_wd_mult({})

    @staticmethod
    def register(klass: _Class) -> _Class:
        """A class decorator that makes an optimizer known by its class name. A later class takes the name over."""
        if not isinstance(klass, type):
            raise UsageError(f"Only a class can be registered as an optimizer, not {klass!r}.")
        Optimizer.opt_registry[klass.__name__.lower()] = klass
        return klass

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Optimizer:
        """The optimizer registered as ``name``, in any letter case, made with ``kwargs``.

        ``lr``, ``weight_decay`` and ``eps`` stand for ``learning_rate``, ``wd`` and ``epsilon``.
        """
        known = Optimizer.opt_registry
        if name.lower() not in known:
            raise ValueError(
                f"Cannot find optimizer {name!r}. Use one of {', '.join(sorted(known))}, add yours with "
                "@optimizer.register, or give the Trainer an Optax transformation."
            )
        own = _arguments_of(known[name.lower()])
        for other, usual in _ELSEWHERE.items():
            if other in kwargs and other not in own and usual in own and usual not in kwargs:
                kwargs[usual] = kwargs.pop(other)
        return known[name.lower()](**kwargs)

    @property
    def learning_rate(self) -> float:
        """The current rate, before any parameter's multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        """Use the rate ``lr`` from now on. With a scheduler this raises ``UserWarning``."""
        if self.lr_scheduler is not None:
            raise UserWarning(
                "The optimizer's lr_scheduler decides its learning rate. Change the scheduler, or set it to None first."
            )
        self.lr = as_number("The learning rate", lr)

    def set_lr_scale(self, args_lrscale: Any) -> None:
        """Raises ``DeprecationWarning``, as in MXNet."""
        raise DeprecationWarning("Use set_lr_mult instead of set_lr_scale.")

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Replace the multipliers of the rate, which are given by index or by name."""
        self.lr_mult = {**self._symbol_multipliers("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Replace the multipliers of the decay. Of ``param_idx2name``, only weights and gammas decay by default."""
        exempt = {name: 0.0 for name in self.idx2name.values() if not name.endswith(self._decayed)}
        self.wd_mult = {**exempt, **self._symbol_multipliers("__wd_mult__"), **args_wd_mult}

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """What ``update`` keeps between calls for this weight: None, an array, or a tuple of them."""
        return None

    def update(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        """Change ``weight`` and ``state`` in place, given a gradient of the weight's shape."""
        step = (self.use_fused_step and getattr(self, "fused_step", None)) or getattr(self, "step", None)
        if not callable(step):
            raise NotImplementedError(f"{type(self).__name__} must override update(index, weight, grad, state).")
        arguments = (index, weight, grad, state)
        lists = arguments if isinstance(weight, (list, tuple)) else [[each] for each in arguments]
        step(*as_kind(Kinds.np, lists))

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """``create_state``, or ``(master, its state)`` for a 16-bit weight under ``multi_precision``."""
        if not self._keeps_master(weight.dtype):
            return self.create_state(index, weight)
        master = weight.astype("float32")
        return master, self.create_state(index, master)

    def update_multi_precision(self, index: Any, weight: NDArray, grad: NDArray, state: Any) -> None:
        """``update`` for a state made by ``create_state_multi_precision``. It also takes lists of each argument."""
        if self.aggregate_num > 0 and not self.multi_precision:
            self.update(index, weight, grad, state)
        elif isinstance(weight, (list, tuple)):
            for arguments in zip(index, weight, grad, state, strict=True):
                self.update_multi_precision(*arguments)
        elif self._keeps_master(weight.dtype):
            master, state = state
            master._write(_widen(weight._value, master._value))
            self.update(index, master, grad.astype("float32"), state)
            weight._write(master._value.astype(weight.dtype))
        else:
            self.update(index, weight, grad, state)

    def _keeps_master(self, dtype: Any) -> bool:
        return bool(self.multi_precision) and np.dtype(dtype) in HALVES

    def _has_sparse_weight(self, index: Any, weight: NDArray) -> bool:
        return "row_sparse" in (weight.stype, getattr(self.param_dict.get(index), "_stype", None))

    def _overrides(self, method: str, base: type) -> bool:
        return method in vars(self) or getattr(type(self), method) is not getattr(base, method)

    def _set_current_context(self, device_id: int) -> None:
        self._index_update_count = self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Any) -> None:
        if self.clip_global_norm is not None and not self._is_clipped:
            raise UsageError("clip_global_norm needs a Trainer or a Module. Otherwise call utils.clip_global_norm().")
        counts = self._index_update_count
        for key in index if isinstance(index, (list, tuple)) else [index]:
            count = counts[key] = counts.get(key, self.begin_num_update) + 1
            if count > self.num_update:
                self.num_update = count

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        return self._multiplied(float(self.learning_rate), "lr_mult", indices)

    def _get_lr(self, index: Any) -> float:
        return self._get_lrs([index])[0]

    def _get_wds(self, indices: Sequence[Any]) -> list[float]:
        return self._multiplied(self.wd, "wd_mult", indices)

    def _get_wd(self, index: Any) -> float:
        return self._get_wds([index])[0]

    def _multiplied(self, value: float, kind: str, indices: Sequence[Any]) -> list[float]:
        params, own, names = self.param_dict, getattr(self, kind), self.idx2name

        def multiplier(index: Any) -> float:
            param = params.get(index)
            if (factor := getattr(param, kind, 1.0)) != 1 or not own:
                return factor
            return next(
                (own[key] for key in (index, getattr(param, "name", None), names.get(index)) if key in own), 1.0
            )

        return [value * multiplier(index) for index in indices]

    def _symbol_multipliers(self, attribute: str) -> dict[str, float]:
        attributes, names = self.sym_info or ({}, ())
        return {name: float(attributes[name][attribute]) for name in names if attribute in attributes.get(name, ())}


def _arguments_of(kind: type) -> list[str]:
    inherited = (inspect.signature(vars(each)["__init__"]) for each in kind.__mro__[:-1] if "__init__" in vars(each))
    named = (each for signature in inherited for each in list(signature.parameters.values())[1:])
    return list(dict.fromkeys(each.name for each in named if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)))


def _no_such_argument(kind: type, name: str) -> TypeError:
    usual = {**_ELSEWHERE, "betas": "beta1 and beta2", "b1": "beta1", "b2": "beta2", "nesterov": "the optimizer NAG"}
    cure = f"Use {usual[name]}." if name in usual else f"It takes: {', '.join(_arguments_of(kind))}."
    return TypeError(f"{kind.__name__} got an unexpected keyword argument {name!r}. {cure}")


def as_number(name: str, value: Any) -> float:
    """``value``, which may be a NumPy scalar or an array of one element, as a Python number."""
    if not isinstance(value, str):
        try:
            return float(value)
        except (TypeError, ValueError):
            pass
    raise TypeError(f"{name} must be a number, not {value!r}.")


def _replace_base_lr(scheduler: Any, rate: float, was_given: bool) -> None:
    """Have a schedule and its warm-up go by the optimizer's rate. A default never replaces a rate that was given."""
    base_lr = getattr(scheduler, "base_lr", rate)
    if base_lr == rate:
        return
    if getattr(scheduler, "_was_given_rate", False) or base_lr != 0.01:
        if not was_given:
            return
        log = logging.getLogger(__package__)
        if hasattr(scheduler, "base_lr_orig"):
            name = type(scheduler).__name__
            log.warning("%s starts from its own base_lr %s, not from %s.", name, scheduler.base_lr_orig, rate)
            return
        log.warning("The optimizer's rate %s replaces the scheduler's base_lr %s.", rate, base_lr)
    if getattr(scheduler, "warmup_steps", 0) and getattr(scheduler, "warmup_begin_lr", 0) > rate:
        raise ValueError(f"warmup_begin_lr ({scheduler.warmup_begin_lr}) cannot exceed the learning_rate ({rate}).")
    for name in ("base_lr", "base_lr_orig", "warmup_final_lr"):
        if getattr(scheduler, name, None) == base_lr:
            setattr(scheduler, name, rate)


register = Optimizer.register
create = Optimizer.create_optimizer
