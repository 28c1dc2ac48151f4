"""Transforms made of other transforms."""

from __future__ import annotations

import itertools
import random
from collections.abc import Callable, Iterable
from typing import Any, Self

from ...._errors import UsageError
from ....block import Block, HybridBlock
from ....nn import HybridSequential, Lambda, Sequential


class Compose(Sequential):
    """Apply ``transforms`` in order. They are Blocks or plain functions.

    Neighbouring HybridBlocks share a ``HybridSequential``, as in MXNet. It is not hybridized, since that would compile
    once for every size of image.
    """

    def __init__(self, transforms: Iterable[Block | Callable[..., Any]]) -> None:
        super().__init__()
        if not isinstance(transforms, Iterable):
            raise UsageError(f"Compose takes a list of transforms, not one {type(transforms).__name__}.")
        blocks = [each if isinstance(each, Block) else Lambda(each) for each in transforms]
        for hybrid, run in itertools.groupby(blocks, lambda block: isinstance(block, HybridBlock)):
            neighbours = list(run)
            if hybrid and len(neighbours) > 1:
                group = HybridSequential()
                group.add(*neighbours)
                neighbours = [group]
            self.add(*neighbours)

    def _emptied(self) -> Self:
        return type(self)([])


class RandomApply(Sequential):
    """Apply ``transforms``, one or a list, with probability ``p``. It draws from Python's ``random``."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms = Compose(transforms) if isinstance(transforms, (list, tuple)) else transforms
        self.p = p

    def forward(self, x: Any) -> Any:
        return x if self.p < random.random() else self.transforms(x)
