"""One step of an optimizer on one weight, for users' own ``Optimizer`` subclasses.

Each gives the new weight, which ``out=weight`` writes back, and changes its state arrays in place. A negative bound
means no clipping. With ``lazy_update``, ``nd`` keeps the rows that a row-sparse gradient lacks as they were.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp

from ._axes import equal_shapes
from ._layer_inputs import widened
from ._registry import Array, Operand, Scalar, Updating, operator

_Rule = Callable[..., Updating]
_NORMS = ("r1", "r2")


def _rule(prefix: str = "", mixed: bool = False, moves_weight: bool = True) -> Callable[[_Rule], _Rule]:
    """Declare a rule that computes in at least float32 and, if ``mixed``, its ``mp_`` twin with a master weight."""

    def declare(rule: _Rule) -> _Rule:
        parameters = list(inspect.signature(rule).parameters.values())
        arrays = [parameter.name for parameter in parameters if parameter.annotation == "Array"]

        def step(weight32: Array | None = None, **given: Any) -> Updating:
            masters = {} if weight32 is None else {"weight": weight32}
            equal_shapes(*masters.values(), *(given[name] for name in arrays if name not in _NORMS))
            found: Any = rule(**given | {name: widened((given | masters)[name]) for name in arrays})
            result, states = found
            states = {name: value.astype(given[name].dtype) for name, value in states.items()}
            if not moves_weight:
                return Updating(result.astype((given | masters)["weight"].dtype), states)
            if weight32 is not None:
                states["weight32"] = result.astype(weight32.dtype)
            return Updating(result.astype(given["weight"].dtype), states)

        operator(prefix + rule.__name__)(functools.wraps(rule)(functools.partial(step)))
        if mixed:
            twin: Any = functools.partial(step)
            parameters.insert(len(arrays), parameters[0].replace(name="weight32"))
            twin.__signature__ = inspect.Signature(parameters)
            twin.__doc__ = f"``{rule.__name__}`` for a 16-bit weight, computed on its float32 copy ``weight32``."
            operator(f"{prefix}mp_{rule.__name__}")(twin)
        return rule

    return declare


def _clip(value: Array, bound: Scalar) -> Array:
    return jnp.where(bound < 0, value, jnp.clip(value, -bound, bound))


def _blend(old: Array, new: Array, keep: Scalar) -> Array:
    return keep * old + (1 - keep) * new


def _correction(beta: Scalar, t: Scalar) -> Array:
    if t is None:
        raise ValueError("t, the number of this step, is missing.")
    return 1 - beta**t


@_rule("sparse.")
def adagrad_update(
    weight: Array,
    grad: Array,
    history: Array,
    lr: Scalar,
    epsilon: Scalar = 1e-7,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Updating:
    """A step of AdaGrad. All arrays have the weight's shape."""
    grad = _clip(rescale_grad * grad, clip_gradient)
    history += grad**2
    return Updating(weight - lr * (grad / jnp.sqrt(history + epsilon) + wd * weight), {"history": history})


@_rule(mixed=True)
def sgd_update(
    weight: Array,
    grad: Array,
    lr: Scalar,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Updating:
    """A step of gradient descent."""
    return Updating(weight - lr * (_clip(rescale_grad * grad, clip_gradient) + wd * weight), {})


@_rule(mixed=True)
def sgd_mom_update(
    weight: Array,
    grad: Array,
    mom: Array,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Updating:
    """A step of gradient descent with momentum."""
    mom = momentum * mom - lr * (_clip(rescale_grad * grad, clip_gradient) + wd * weight)
    return Updating(weight + mom, {"mom": mom})


@_rule(mixed=True)
def nag_mom_update(
    weight: Array,
    grad: Array,
    mom: Array,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Updating:
    """A step with Nesterov's momentum."""
    grad = _clip(rescale_grad * grad, clip_gradient)
    new = weight + momentum**2 * mom - (1 + momentum) * lr * (grad + wd * weight)
    # MXNet has overwritten the weight by now, so its momentum sees the decay of the new one.
    return Updating(new, {"mom": momentum * mom - lr * (grad + wd * new)})


@_rule()
def signsgd_update(
    weight: Array, grad: Array, lr: Scalar, wd: Scalar = 0, rescale_grad: Scalar = 1, clip_gradient: Scalar = -1
) -> Updating:
    """A step against the sign of the gradient."""
    return Updating(weight - lr * (jnp.sign(_clip(rescale_grad * grad, clip_gradient)) + wd * weight), {})


@_rule()
def signum_update(
    weight: Array,
    grad: Array,
    mom: Array,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    wd_lh: Scalar = 0,
) -> Updating:
    """A step along the sign of the momentum. ``wd_lh`` decays the weight directly."""
    mom = _blend(mom, -(_clip(rescale_grad * grad, clip_gradient) + wd * weight), momentum)
    return Updating(weight + lr * (jnp.sign(mom) - wd_lh * weight), {"mom": mom})


@_rule()
def adam_update(
    weight: Array,
    grad: Array,
    mean: Array,
    var: Array,
    lr: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Updating:
    """A step of Adam. The caller folds the bias correction into ``lr``."""
    grad = _clip(rescale_grad * grad + wd * weight, clip_gradient)
    mean, var = _blend(mean, grad, beta1), _blend(var, grad * grad, beta2)
    return Updating(weight - lr * mean / (jnp.sqrt(var) + epsilon), {"mean": mean, "var": var})


@_rule("contrib.", mixed=True)
def adamw_update(
    weight: Array,
    grad: Array,
    mean: Array,
    var: Array,
    rescale_grad: Operand,
    lr: Scalar,
    eta: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    clip_gradient: Scalar = -1,
) -> Updating:
    """A step of AdamW, scaled by ``eta``. Nothing changes if ``rescale_grad`` is 0 or not finite."""
    grad = _clip(rescale_grad * grad, clip_gradient)
    new_mean, new_var = _blend(mean, grad, beta1), _blend(var, grad * grad, beta2)
    new = weight - eta * (lr * new_mean / (jnp.sqrt(new_var) + epsilon) + wd * weight)
    choose: Any = functools.partial(jnp.where, jnp.isfinite(rescale_grad) & (rescale_grad != 0))
    return Updating(choose(new, weight), {"mean": choose(new_mean, mean), "var": choose(new_var, var)})


@_rule()
def rmsprop_update(
    weight: Array,
    grad: Array,
    n: Array,
    lr: Scalar,
    gamma1: Scalar = 0.95,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    clip_weights: Scalar = -1,
) -> Updating:
    """A step of RMSProp."""
    grad = _clip(rescale_grad * grad + wd * weight, clip_gradient)
    n = _blend(n, grad * grad, gamma1)
    return Updating(_clip(weight - lr * grad / jnp.sqrt(n + epsilon), clip_weights), {"n": n})


@_rule()
def rmspropalex_update(
    weight: Array,
    grad: Array,
    n: Array,
    g: Array,
    delta: Array,
    lr: Scalar,
    gamma1: Scalar = 0.95,
    gamma2: Scalar = 0.9,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    clip_weights: Scalar = -1,
) -> Updating:
    """A step of centred RMSProp with momentum."""
    grad = _clip(rescale_grad * grad + wd * weight, clip_gradient)
    n, g = _blend(n, grad * grad, gamma1), _blend(g, grad, gamma1)
    delta = gamma2 * delta - lr * grad / jnp.sqrt(n - g * g + epsilon)
    return Updating(_clip(weight + delta, clip_weights), {"n": n, "g": g, "delta": delta})


@_rule()
def ftrl_update(
    weight: Array,
    grad: Array,
    z: Array,
    n: Array,
    lr: Scalar,
    lamda1: Scalar = 0.01,
    beta: Scalar = 1,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Updating:
    """A step of FTRL, with the L1 penalty ``lamda1``."""
    grad = _clip(rescale_grad * grad, clip_gradient)
    total = n + grad * grad
    z = z + grad - (jnp.sqrt(total) - jnp.sqrt(n)) * weight / lr
    new = (jnp.sign(z) * lamda1 - z) / ((beta + jnp.sqrt(total)) / lr + wd)
    return Updating(jnp.where(jnp.abs(z) > lamda1, new, 0), {"z": z, "n": total})


@_rule()
def ftml_update(
    weight: Array,
    grad: Array,
    d: Array,
    v: Array,
    z: Array,
    lr: Scalar,
    beta1: Scalar = 0.6,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    t: Scalar = None,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_grad: Scalar = -1,
) -> Updating:
    """Step number ``t`` of FTML."""
    grad = _clip(rescale_grad * grad + wd * weight, clip_grad)
    v = _blend(v, grad * grad, beta2)
    scale = _correction(beta1, t) / lr * (jnp.sqrt(v / _correction(beta2, t)) + epsilon)
    z = _blend(z, grad, beta1) - (scale - beta1 * d) * weight
    return Updating(-z / scale, {"d": scale, "v": v, "z": z})


@_rule(mixed=True, moves_weight=False)
def lamb_update_phase1(
    weight: Array,
    grad: Array,
    mean: Array,
    var: Array,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-6,
    t: Scalar = None,
    bias_correction: bool = True,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Updating:
    """The direction of step number ``t`` of LAMB."""
    grad = _clip(rescale_grad * grad, clip_gradient)
    mean, var = _blend(mean, grad, beta1), _blend(var, grad * grad, beta2)
    first, second = (mean / _correction(beta1, t), var / _correction(beta2, t)) if bias_correction else (mean, var)
    return Updating(first / (jnp.sqrt(second) + epsilon) + wd * weight, {"mean": mean, "var": var})


@_rule(mixed=True)
def lamb_update_phase2(
    weight: Array, g: Array, r1: Array, r2: Array, lr: Scalar, lower_bound: Scalar = -1, upper_bound: Scalar = -1
) -> Updating:
    """A step of LAMB against the direction ``g``, where ``r1`` is the weight's norm and ``r2`` that of ``g``."""
    r1 = _clip(jnp.maximum(r1, lower_bound), upper_bound)
    return Updating(weight - lr * jnp.where((r1 == 0) | (r2 == 0), 1, r1 / r2) * g, {})


@operator()
def multi_lars(
    lrs: Array,
    weights_sum_sq: Array,
    grads_sum_sq: Array,
    wds: Array,
    eta: Scalar,
    eps: Scalar,
    rescale_grad: Scalar = 1,
) -> Array:
    """The rates of LARS. Each of the four vectors has one entry for each weight."""
    equal_shapes(lrs, weights_sum_sq, grads_sum_sq, wds)
    norms = jnp.sqrt(weights_sum_sq)
    trust = eta * norms / (jnp.sqrt(grads_sum_sq) * rescale_grad + wds * norms + eps)
    return jnp.where((norms > 0) & (grads_sum_sq > 0), lrs * trust, lrs)


@operator()
def multi_sum_sq(*data: Array, num_arrays: Hint = None) -> Array:
    """The sum of squares of each array, as a float32 vector."""
    return jnp.stack([jnp.square(widened(array)).sum() for array in data]).astype("float32")
