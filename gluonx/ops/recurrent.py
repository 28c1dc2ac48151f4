"""Recurrent networks over whole sequences, as one ``lax.scan`` for each layer and direction."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from .._errors import OperatorError
from ._cuda_kernels import has_old_gpu
from ._faults import Complaint, Fault, comparable
from ._layer_inputs import from_data, need_if, need_rank, need_shape, whole, widened
from ._registry import Array, Key, Shape, one_of, operator, same_dtype
from .dropout import Dropout
from .slicing import concat

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "lstm": 4, "gru": 3}
# For a GPU's tensor cores. Unlike a cast of the operands, an algorithm holds for the gradients' products too.
_NARROW_PRODUCTS = {"float16": lax.DotAlgorithmPreset.F16_F16_F32, "bfloat16": lax.DotAlgorithmPreset.BF16_BF16_F32}


class Stack(NamedTuple):
    """The sizes of a stack of recurrent layers. ``projection`` is 0 if there is none."""

    mode: str
    hidden: int
    layers: int
    directions: int
    projection: int = 0

    def parameter_shapes(self, inputs: int) -> dict[str, Shape]:
        """Each parameter's shape, by a name such as ``l0_i2h_weight``, in the order that a layer lists them."""
        rows, width = GATES[self.mode] * self.hidden, self.projection or self.hidden
        shapes: dict[str, Shape] = {}
        for layer in range(self.layers):
            for side in "lr"[: self.directions]:
                own: dict[str, Shape] = {
                    "i2h_weight": (rows, width * self.directions if layer else inputs),
                    "h2h_weight": (rows, width),
                    "i2h_bias": (rows,),
                    "h2h_bias": (rows,),
                }
                if self.projection:
                    own["h2r_weight"] = (width, self.hidden)
                shapes |= {f"{side}{layer}_{name}": shape for name, shape in own.items()}
        return shapes

    def packed_shapes(self, inputs: int) -> dict[str, Shape]:
        """The same in the order of the flat vector: all the weights, then all the biases."""
        return dict(sorted(self.parameter_shapes(inputs).items(), key=lambda item: item[0].endswith("bias")))

    def size(self, inputs: int) -> int:
        """The length of the flat vector."""
        return sum(map(math.prod, self.parameter_shapes(inputs).values()))

    def state_shapes(self, batch: int) -> list[Shape]:
        """The shape of the output state and, for an LSTM, of the cell state."""
        widths = [self.projection or self.hidden, self.hidden][: 2 if self.mode == "lstm" else 1]
        return [(self.layers * self.directions, batch, width) for width in widths]


def checked_stack(mode: Any, hidden: Any, layers: Any, bidirectional: Any, projection: Any = None) -> Stack:
    """A ``Stack`` from users' arguments."""
    one_of("mode", mode, tuple(GATES))
    if projection and mode != "lstm":
        raise ValueError(f"projection_size is only for an LSTM, not for {mode!r}. Leave it out.")
    sizes = whole("the size of the state", hidden), whole("num_layers", layers), 2 if bidirectional else 1
    return Stack(mode, *sizes, whole("projection_size", projection or 0, 0))


def check_clip(mode: Any, low: float | None, high: float | None) -> None:
    """Refuse bounds on the cell state that make no sense."""
    if low is None and high is None:
        return
    if mode != "lstm":
        raise ValueError(f"only an LSTM has a cell state to clip, not {mode!r}. Leave the bounds out.")
    if low is None or high is None or low > high:
        raise ValueError(f"clipping the state takes both a minimum and a maximum, in order, not {low} and {high}.")


class _Rule(NamedTuple):
    """What is static in one direction's scan."""

    mode: str
    reverse: bool
    low: float | None
    high: float | None
    clip_nan: bool
    dtype: np.dtype


def _times(rule: _Rule, data: Array, weight: Array, axis: int = 1, narrow: Array | None = None) -> Array:
    """The product over an ``axis`` of the weight, since transposing that would make backward keep a copy of it.

    ``narrow`` is the weight in the rule's dtype, for a loop in which a GPU would otherwise convert it at every step.
    """
    product = functools.partial(lax.dot_general, dimension_numbers=(((data.ndim - 1,), (axis,)), ((), ())))
    algorithm = _NARROW_PRODUCTS.get(rule.dtype.name)
    if algorithm is None or (rule.dtype.name == "bfloat16" and has_old_gpu()):
        return product(data, weight)

    def on_gpu(data: Array, weight: Array) -> Array:
        weight = weight if narrow is None else narrow
        return product(data, weight, precision=algorithm, preferred_element_type=data.dtype)

    either = functools.partial(lax.platform_dependent, cuda=on_gpu, default=product)
    return jax.checkpoint(either, prevent_cse=False)(data, weight)  # or backward keeps operands for each platform


def _advance(rule: _Rule, live: Any, gates: Array, candidate: Any, state: list[Array], projection: Any) -> Any:
    """The next state and the output, from the gates' inputs. Sequences that are not ``live`` keep their state."""
    if rule.mode == "lstm":
        enter, keep, value, show = jnp.split(gates, 4, axis=1)
        cell = jax.nn.sigmoid(keep) * state[1] + jax.nn.sigmoid(enter) * jnp.tanh(value)
        if rule.low is not None:
            cell = jnp.clip(jnp.where(jnp.isnan(cell), rule.low, cell) if rule.clip_nan else cell, rule.low, rule.high)
        output = jax.nn.sigmoid(show) * jnp.tanh(cell)
        new = [output if projection is None else _times(rule, output, projection), cell]
    elif rule.mode == "gru":
        reset, keep, value = jnp.split(gates, 3, axis=1)
        keep = jax.nn.sigmoid(keep)
        new = [(1 - keep) * jnp.tanh(candidate + jax.nn.sigmoid(reset) * value) + keep * state[0]]
    else:
        new = [jax.nn.relu(gates) if rule.mode == "rnn_relu" else jnp.tanh(gates)]
    if live is None:
        return new, new[0]
    return [jnp.where(live, *pair) for pair in zip(new, state, strict=True)], jnp.where(live, new[0], 0)


def _scan(rule: _Rule, live: Any, drive: Array, candidate: Any, state: Any, weight: Array, projection: Any) -> Any:
    """The last state and the outputs; then the gates' inputs and the state at the start of each step."""
    transposed = weight.T  # once, rather than inside each product
    narrow = transposed.astype(rule.dtype)

    def step(state: list[Array], given: Any) -> Any:
        live, drive, candidate = given
        # Fused with the slicing of the scan's inputs, the cell would not be vectorized on CPU.
        gates, candidate = lax.optimization_barrier((drive + _times(rule, state[0], transposed, 0, narrow), candidate))
        new, output = _advance(rule, live, gates, candidate, state, projection)
        return new, (output, gates, state)

    last, (outputs, gates, states) = lax.scan(step, state, (live, drive, candidate), reverse=rule.reverse)
    return (last, outputs), (gates, states)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0,))
def _recur(rule: _Rule, *operands: Any) -> Any:
    return _scan(rule, *operands)[0]


@_recur.defjvp
def _recur_jvp(rule: _Rule, primals: Any, tangents: Any) -> Any:
    """Treat the weight's tangent as part of the drive, so that its gradient is one product after the backward scan.

    Plain differentiation would add a whole matrix to the scan's carry at every step.
    """
    live, _, candidate, _, weight, projection = primals
    _, d_drive, d_candidate, d_state, d_weight, d_projection = tangents
    result, (gates, states) = _scan(rule, *primals)
    narrow = weight.astype(rule.dtype)

    # Backward works the activations out again, which is cheaper than storing a dozen arrays for each step.
    @functools.partial(jax.checkpoint, prevent_cse=False)
    def step(d_state: list[Array], given: Any) -> Any:
        live, point, d_drive, d_candidate = given
        change = (d_drive + _times(rule, d_state[0], weight, 1, narrow), d_candidate, d_state, d_projection)
        return jax.jvp(functools.partial(_advance, rule, live), (*point, projection), change)[1]

    steps = (live, (gates, candidate, states), d_drive + _times(rule, states[0], d_weight), d_candidate)
    return result, lax.scan(step, d_state, steps, reverse=rule.reverse)


def _direction(rule: _Rule, data: Array, live: Any, state: list[Array], own: Mapping[str, Array]) -> Any:
    """The last state and the outputs of one layer in one direction."""
    drive, candidate = _times(rule, data, own["i2h_weight"]) + own["i2h_bias"][None, None], None
    if rule.mode == "gru":
        # The reset gate multiplies only the recurrent part of the candidate.
        drive, candidate = jnp.split(drive, [drive.shape[2] // 3 * 2], axis=2)
        drive = jnp.concatenate([drive, jnp.zeros_like(candidate)], axis=2)
    drive += own["h2h_bias"][None, None]
    # Under shard_map, a scan's carry must vary over the same devices from the start.
    state = [part + lax.full_like(drive, 0, shape=part.shape) for part in state]
    return _recur(rule, live, drive, candidate, state, own["h2h_weight"], own.get("h2r_weight"))


def _unpack(stack: Stack, parameters: Array, inputs: int) -> dict[str, dict[str, Array]]:
    """The parameters by layer and direction, such as ``l0``, and then by name."""
    if parameters.shape != (stack.size(inputs),):
        raise ValueError(
            f"parameters must have shape ({stack.size(inputs)},) for {inputs} input features, not {parameters.shape}."
        )
    shapes = stack.packed_shapes(inputs)
    pieces = lax.split(widened(parameters), [math.prod(shape) for shape in shapes.values()])
    found: dict[str, dict[str, Array]] = {}
    for (key, shape), piece in zip(shapes.items(), pieces, strict=True):
        owner, _, name = key.partition("_")
        found.setdefault(owner, {})[name] = piece.reshape(shape)
    return found


def _shapes(data: Shape, static: Mapping[str, Any]) -> dict[str, Shape]:
    if len(data) != 3:
        raise ValueError(f"data must have 3 axes (time, batch, features), not {len(data)}.")
    stack = checked_stack(*map(static.get, ("mode", "state_size", "num_layers", "bidirectional", "projection_size")))
    states = dict(zip(("state", "state_cell"), stack.state_shapes(data[1]), strict=False))
    return {"parameters": (stack.size(data[2]),), "sequence_length": (data[1],), **states}


def _drops(static: Mapping[str, Any]) -> bool:
    return static["training"] and static["p"] != 0 and static["num_layers"] != 1


def _lengths_fit(data: Array, sequence_length: Array | None = None, **others: Any) -> Iterator[Fault]:
    if sequence_length is not None:
        lengths, steps = comparable(sequence_length), data.shape[0]
        message = f"RNN: each sequence_length must be from 0 to the {steps} steps, not {{}}."
        yield Fault(~((lengths >= 0) & (lengths <= steps)), lengths, Complaint(OperatorError, message))


@operator(shapes=from_data(_shapes), draws=_drops, check=_lengths_fit)
def RNN(
    data: Array,
    parameters: Array,
    state: Array,
    state_cell: Array | None = None,
    sequence_length: Array | None = None,
    state_size: int | None = None,
    num_layers: int | None = None,
    bidirectional: bool = False,
    mode: str | None = None,
    p: float = 0.0,
    state_outputs: bool = False,
    projection_size: int | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
    *,
    key: Key,
    training: bool,
) -> list[Array]:
    """Run ``(time, batch, features)`` through layers of ``mode``: rnn_relu, rnn_tanh, lstm or gru.

    ``parameters`` is flat: for each layer and direction the input, recurrent and projection weights, and after all of
    those each one's two biases. States are ``(num_layers * directions, batch, size)``. The result is ``(time, batch,
    directions * size)``, followed with ``state_outputs`` by the last states. ``p`` is the dropout between layers.
    Past a sequence's length its outputs are 0 and its state rests. ``lstm_state_clip_nan`` clips NaN to the minimum.

    The arithmetic is in at least float32, except that an NVIDIA GPU multiplies the matrices of 16-bit data in 16 bits.
    """
    stack = checked_stack(mode, state_size, num_layers, bidirectional, projection_size)
    check_clip(mode, lstm_state_clip_min, lstm_state_clip_max)
    if mode != "lstm" and use_sequence_length and sequence_length is None:
        state_cell, sequence_length = None, state_cell  # a graph lists only the inputs that are present
    need_if("state_cell", state_cell, mode == "lstm", f"mode={mode!r}")
    need_if("sequence_length", sequence_length, use_sequence_length, f"use_sequence_length={use_sequence_length}")
    need_rank(data, 3, "time, batch, features")
    same_dtype(data, parameters, state, state_cell)
    steps, batch, inputs = data.shape
    weights = _unpack(stack, parameters, inputs)
    states = [state] if state_cell is None else [state, state_cell]
    for name, given, shape in zip(("state", "state_cell"), states, stack.state_shapes(batch), strict=False):
        need_shape(name, given, shape)
    signal, live = widened(data), None
    if sequence_length is not None:
        need_shape("sequence_length", sequence_length, (batch,))
        live = jnp.arange(steps)[:, None, None] < sequence_length.astype(np.int32)[None, :, None]
        signal = jnp.where(live, signal, 0)  # NaN in the padding would reach the gradients
    dropping = _drops({"training": training, "p": p, "num_layers": num_layers})
    between = jnp.ones((stack.layers - 1, steps, batch, stack.directions * state.shape[2]), signal.dtype)
    masks = Dropout(between, p, key=key, training=dropping)
    clip = lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan
    last: list[list[Array]] = []
    for layer in range(stack.layers):
        if layer and dropping:
            signal *= masks[layer - 1]
        outputs = []
        for side in "lr"[: stack.directions]:
            rule = _Rule(stack.mode, side == "r", *clip, data.dtype)
            first = [widened(each[len(last)]) for each in states]
            final, output = _direction(rule, signal, live, first, weights[f"{side}{layer}"])
            last.append(final)
            outputs.append(output)
        signal = jnp.concatenate(outputs, axis=2)
    results = [signal, *map(jnp.stack, zip(*last, strict=True))] if state_outputs else [signal]
    return [result.astype(data.dtype) for result in results]


@operator("_internal._rnn_param_concat")
def _rnn_param_concat(*data: Array, dim: int = 1) -> Array:
    """``concat``, under the name with which graphs join the parameters of ``RNN``."""
    return concat(*data, dim=dim)
