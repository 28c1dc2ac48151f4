"""The states that MXNet pickled, as the snapshot that gluonx would have saved, and the way back."""

from __future__ import annotations

import copy
import numbers
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from .. import lr_scheduler, nd
from ..context import cpu
from ..formats import DeviceArray, Named, Record
from ._adaptive import RMSProp
from ._base import Optimizer
from ._compiled import RuleOptimizer, leaves
from ._descent import NAG, SGD
from ._layerwise import LARS, LBSGD
from ._snapshot import _NOT_HYPERPARAMETERS, MismatchError, map_leaves, restorer
from .contrib import GroupAdaGrad

# The first is how MXNet batched its kernels. A Trainer sets the second at every step.
_NOT_TAKEN = _NOT_HYPERPARAMETERS | {"aggregate_num", "rescale_grad", "allow_np_array"}


def _split(content: Any) -> tuple[dict[Any, Any], Record | None]:
    match content:
        case (dict(states), Record() as optimizer):
            return states, optimizer
        case dict(states):
            return states, None
    raise MismatchError("it is a pickle, but not of an optimizer's states")


def is_before_1_6(content: Any) -> bool:
    """Whether it is from before MXNet 1.6, which began to sort a dict of parameters and changed NAG's momentum."""
    optimizer = _split(content)[1]
    return optimizer is not None and "allow_np_array" not in optimizer.state


def translate(content: Any, optimizer: Optimizer, positions: Mapping[Any, int] | None = None) -> dict[str, Any]:
    """A snapshot for ``optimizer``. ``positions`` gives its index for each of MXNet's, where they differ."""
    states, record = _split(content)
    name = type(optimizer).__name__
    saved: dict[str, Any] = {"optimizer": name}

    def renumbered(by_index: dict[Any, Any]) -> dict[Any, Any]:
        if positions is None:
            return by_index
        if unknown := [index for index in by_index if index not in positions]:
            count = len(set(positions.values()))
            raise MismatchError(
                f"it has a state for parameter {unknown[0]!r}, and only {count} parameters are trained here"
            )
        return {positions[index]: value for index, value in by_index.items()}

    attributes = {} if record is None else record.state
    if record is not None:
        if "use_fused_step" in attributes:
            raise MismatchError("it is from MXNet 2.0, whose optimizers differ. Load the parameters alone")
        if record.kind.name != name:
            raise MismatchError(f"it was saved by the optimizer {record.kind.name}, and this one is {name}")
        counts = renumbered({index: int(count) for index, count in attributes["_index_update_count"].items()})
        saved |= {"hyperparameters": _taken(attributes, optimizer), "counts": counts}
        saved |= _schedule(attributes["lr_scheduler"])
        if isinstance(optimizer, LARS) and attributes["cur_lr"] is not None:
            saved["hyperparameters"]["_last_rates"] = dict.fromkeys(counts, float(attributes["cur_lr"]))
        optimizer = copy.copy(optimizer)
        vars(optimizer).update(saved["hyperparameters"])
    states = renumbered(states)
    if not _has_builtin_states(optimizer):
        return saved | {"states": _plain(states), "weights": {}}
    gathered = renumbered(attributes.get("cumgrads", {}))
    # NAG's master copy came first until MXNet 1.5, which also began to count updates by device.
    is_early_nag = isinstance(optimizer, NAG) and record is not None and "_all_index_update_counts" not in attributes
    master_is_last = isinstance(optimizer, SGD | NAG | LARS) and not is_early_nag
    converted, weights = {}, {}
    rated = _as_saved(optimizer, saved) if isinstance(optimizer, NAG) and is_before_1_6(content) else None
    wanted = _outline(optimizer.create_state(0, nd.zeros((1, 1)))) if not isinstance(optimizer, LBSGD) else None
    for index, state in states.items():
        master, state = _without_master(state, wanted, master_is_last, optimizer)
        state = _rearranged(state, master, gathered.get(index, {}).get("cum_grad"), optimizer)
        if rated is not None and state is not None:
            state = (-rated._get_lr(index) * state).astype(state.dtype)  # it summed gradients, and now sums steps
        arrays = leaves(state) if master is None else [master, *leaves(state)]
        if not arrays:
            continue  # it will be made afresh
        converted[index] = state if master is None else (master, state)
        if master is not None or not isinstance(optimizer, GroupAdaGrad):
            weights[index] = (
                arrays[0].shape,
                str(arrays[0].dtype) if master is None else "float16",
                master is not None,
            )
        _check_arrays(arrays, optimizer)
    return saved | {"states": _plain(converted), "weights": weights}


def for_mxnet(states: Mapping[Any, Any], optimizer: Optimizer) -> dict[Any, Any] | None:
    """The states as MXNet arranges them, in NumPy arrays, or None if it has no place for a part of them."""
    if isinstance(optimizer, LBSGD) and optimizer._accumulates:
        return None
    is_builtin = _has_builtin_states(optimizer)
    plain = _outline(optimizer.create_state(0, nd.zeros((1, 1)))) if is_builtin else None

    def arranged(state: Any) -> Any:
        if is_builtin and _outline(state) != plain:
            master, rest = state
            return (rest, master) if isinstance(optimizer, SGD | NAG | LARS) else (master, arranged(rest))
        return (state[1], state[0], state[2]) if is_builtin and getattr(optimizer, "centered", False) else state

    def on_host(leaf: Any) -> Any:
        return leaf.asnumpy() if isinstance(leaf, nd.NDArray) else leaf

    return {index: map_leaves(on_host, arranged(state)) for index, state in states.items()}


def _as_saved(optimizer: Optimizer, saved: dict[str, Any]) -> Optimizer:
    """A copy with the saved rate and schedule, which leaves ``optimizer`` as it is."""
    spare = copy.deepcopy(optimizer, {id(optimizer.param_dict): optimizer.param_dict})
    with warnings.catch_warnings(action="ignore"):  # the load itself gives them
        restorer(spare, saved, cpu())()
    return spare


def _has_builtin_states(optimizer: Optimizer) -> bool:
    own = (type(optimizer).create_state, type(optimizer).create_state_multi_precision)
    return isinstance(optimizer, RuleOptimizer) and all(each.__module__.startswith(f"{__package__}.") for each in own)


def _outline(state: Any) -> Any:
    """A state's nesting. A momentum may be None, so None and an array count as the same."""
    if isinstance(state, tuple | list):
        return [_outline(part) for part in state]
    return None if isinstance(state, np.ndarray | nd.NDArray | None) else type(state)


def _without_master(state: Any, wanted: Any, master_is_last: bool, optimizer: Optimizer) -> tuple[Any, Any]:
    """The master copy or None, and the rest of the state."""
    if _outline(state) == wanted:
        return None, state
    if isinstance(state, tuple) and len(state) == 2 and optimizer.multi_precision:
        master, rest = state[::-1] if master_is_last else state
        if isinstance(master, np.ndarray) and master.dtype == np.float32 and _outline(rest) == wanted:
            return master, rest
    raise MismatchError(f"its states are not those of {type(optimizer).__name__} with these options")


def _rearranged(state: Any, master: Any, gathered: Any, optimizer: Optimizer) -> Any:
    if isinstance(optimizer, RMSProp) and optimizer.centered:
        square, mean, momentum = state
        return mean, square, momentum
    if isinstance(optimizer, LBSGD) and optimizer._accumulates:
        like = state if master is None else master
        if isinstance(gathered, np.ndarray):
            return state, gathered if like is None else gathered.astype(like.dtype)
        return state, None if like is None else np.zeros_like(like)
    return state


def _check_arrays(arrays: list[Any], optimizer: Optimizer) -> None:
    axes = 1 if isinstance(optimizer, GroupAdaGrad) else None
    if len({array.shape[:axes] for array in arrays}) > 1 or any(array.dtype.kind in "biu" for array in arrays):
        raise MismatchError("it is damaged: the arrays of one state differ in shape, or are not floats")


def _plain(tree: Any) -> Any:
    """``tree`` as ``read_states`` gives such data. Raises ``TypeError`` if it holds objects."""

    def convert(leaf: Any) -> Any:
        if not isinstance(leaf, np.ndarray | int | float | str | None):
            raise TypeError("a state holds more than arrays, numbers and strings")
        return DeviceArray(leaf) if isinstance(leaf, np.ndarray) else leaf

    return map_leaves(convert, tree)


def plain_attributes(attributes: dict[str, Any]) -> dict[str, Any]:
    kept = {}
    for name, value in attributes.items():
        try:
            kept[name] = _plain(value)
        except TypeError:
            continue  # functions and other objects are the program's to make again
    return kept


def _taken(attributes: dict[str, Any], optimizer: Optimizer) -> dict[str, Any]:
    """The saved attributes that ``optimizer`` has a use for."""
    is_builtin, present = f"{type(optimizer).__module__}.".startswith(f"{__package__}."), vars(optimizer)
    wanted = {
        name: value
        for name, value in attributes.items()
        if name not in _NOT_TAKEN and (name in present or not (is_builtin or hasattr(optimizer, name)))
    }
    for name, value in wanted.items() if is_builtin else ():
        if not isinstance(value, type(present[name]) if isinstance(present[name], str | dict) else numbers.Real | None):
            raise MismatchError(f"it is damaged: the optimizer's {name} is a {type(value).__name__}")
    return plain_attributes(wanted)


def _schedule(scheduler: Any) -> dict[str, Any]:
    if not isinstance(scheduler, Record):
        name = None if scheduler is None else "function" if isinstance(scheduler, Named) else type(scheduler).__name__
        return {"scheduler": name, "schedule": {}}
    # The first schedulers had no warm-up.
    defaults = vars(lr_scheduler.LRScheduler()) if scheduler.kind.module == "mxnet.lr_scheduler" else {}
    return {"scheduler": scheduler.kind.name, "schedule": defaults | plain_attributes(scheduler.state)}
