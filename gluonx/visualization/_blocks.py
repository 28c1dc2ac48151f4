"""The diagram of a Block: a box for each call of a layer, and for the operators between them."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

from .. import nn
from ..block import Call
from ._diagram import Arrow, Box, Role, detail_of
from ._steps import CALLED, Flow, Step

_OPTIONS = {"_units": "num_hidden", "_hidden_size": "state_size", "_rate": "p", "_act_type": "act_type"}
_MOST_NAMES = 4


def _layers(calls: list[Call], depth: int | None) -> dict[Call, Call]:
    """For each call that lies in one that is drawn as a single box, that call."""
    layers: dict[Call, Call] = {}
    levels: dict[Call | None, int] = {None: -1}
    for call in calls:
        levels[call] = levels[call.parent] + 1
        has_activation = call.block._reg_params and all(isinstance(x.block, nn.Activation) for x in call.children)
        if call.parent in layers:
            layers[call] = layers[call.parent]
        elif not call.children or has_activation or levels[call] == depth:
            layers[call] = call
    return layers


def _layer_box(call: Call) -> Box:
    members = vars(call.block)
    options = dict(members["_kwargs"]) if isinstance(members.get("_kwargs"), dict) else {}
    options |= {
        option: members[key] for key, option in _OPTIONS.items() if isinstance(members.get(key), str | int | float)
    }
    if isinstance(members.get("act"), nn.Activation):
        options["act_type"] = members["act"]._act_type
    shapes = [shape for _, (shape, _) in call.outputs]
    return Box(Role.LAYER, call.path, type(call.block).__name__, detail_of(options), shapes=shapes)


def _operators_box(steps: Sequence[Step]) -> Box:
    names = list(dict.fromkeys(step.name.removeprefix("broadcast_").lstrip("_") for step in steps if step.name))
    kind = ", ".join(names if len(names) <= _MOST_NAMES else [*names[: _MOST_NAMES - 1], "..."])
    return Box(Role.LAYER, steps[0].call.path, kind or type(steps[0].call.block).__name__)


def _connected(steps: list[Step]) -> list[list[Step]]:
    """The steps in groups that pass nothing to each other."""
    leaders = list(range(len(steps)))

    def leader(position: int) -> int:
        while leaders[position] != position:
            leaders[position] = leaders[leaders[position]]
            position = leaders[position]
        return position

    makers: dict[Any, int] = {}
    for position, step in enumerate(steps):
        for value in step.inputs:
            if value in makers:
                leaders[leader(makers[value])] = position
        makers |= dict.fromkeys(step.outputs, position)
    groups: dict[int, list[Step]] = {}
    for position, step in enumerate(steps):
        groups.setdefault(leader(position), []).append(step)
    return list(groups.values())


def _groups(flow: Flow, depth: int | None) -> Iterator[tuple[Box, list[Step]]]:
    layers, varying, steps = _layers(flow.prediction.calls, depth), {*flow.inputs, *flow.parameters}, []
    for step in flow.steps:  # without those that make constants
        if step.is_source or step.call in layers or (step.name != CALLED and not varying.isdisjoint(step.inputs)):
            varying.update(step.outputs)
            steps.append(step)
    needed, kept = set(flow.outputs), []
    for step in reversed(steps):  # and without those whose results nothing takes
        if step.call in layers or not step.outputs or not needed.isdisjoint(step.outputs):
            needed.update(step.inputs)
            kept.append(step)
    for call, stretch in itertools.groupby(reversed(kept), lambda step: layers.get(step.call, step.call)):
        if call in layers:
            yield _layer_box(call), list(stretch)
        else:
            yield from ((_operators_box(group), group) for group in _connected(list(stretch)))


def diagram_of_flow(flow: Flow, names: Sequence[str], depth: int | None, with_dtypes: bool) -> list[Box]:
    """The boxes, each after those that it takes. ``names`` are those of the inputs."""
    pairs = zip(flow.inputs, names, strict=True)
    makers = {value: Box(Role.INPUT, name, "input", shapes=[flow.types[value][0]]) for value, name in pairs}
    boxes = list(makers.values())
    paths = {p: path for path, p in reversed(flow.prediction.calls[0].block._collect_params_with_prefix().items())}

    def arrow(value: Any) -> Arrow:
        shape, dtype = flow.types.get(value, (None, None))
        if value not in makers:
            parameter = flow.parameters[value]
            shape = flow.prediction.shapes.get(parameter)
            size = math.prod(shape or (0,)) if parameter._differentiable else 0
            makers[value] = Box(Role.WEIGHT, paths.get(parameter, parameter.name), size=size)
            boxes.append(makers[value])
        return Arrow(makers[value], shape, dtype if with_dtypes else None)

    for box, steps in _groups(flow, depth):
        taken = dict.fromkeys(value for step in steps for value in step.inputs)
        box.arrows = [arrow(value) for value in taken if value in makers or value in flow.parameters]
        made = [value for step in steps for value in step.outputs]
        box.shapes = box.shapes or [flow.types[x][0] for x in made if x in flow.types and x not in taken]
        makers |= dict.fromkeys(made, box)
        boxes.append(box)
    for number, value in enumerate(flow.outputs):
        if value in makers:
            boxes.append(Box(Role.OUTPUT, f"output{number if flow.outputs[1:] else ''}", arrows=[arrow(value)]))
    return boxes
