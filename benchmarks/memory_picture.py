"""Draws docs/memory-plan.svg: the memory of ResNet-100's training step, plain and planned. It runs no step.

python -m benchmarks.memory_picture
"""

from pathlib import Path

import jax
import matplotlib.style
from matplotlib.figure import Figure

import gluonx as mx
from benchmarks.memory import build

BATCH_SIZE = 32
PICTURE = Path(__file__).parent.parent / "docs" / "memory-plan.svg"
# Text stays text, which keeps the file small. The salt fixes the ids, which are otherwise random.
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "gluonx", "font.size": 10}


def main() -> None:
    net, shape = build("resnet100", "min")
    plan = mx.memory.plan(net, jax.ShapeDtypeStruct((BATCH_SIZE, *shape), "float32"), budget="min")
    with matplotlib.style.context(["default", STYLE]):
        # Its own white ground makes it legible on a dark page too.
        figure = Figure(figsize=(8, 3.8), layout="constrained", facecolor="white")
        axes = plan.plot(figure.subplots())
        axes.set_title(
            f'ResNet-100 at batch {BATCH_SIZE}, budget "min": '
            f"{1 - plan.peak_bytes / plan.baseline_bytes:.0%} less memory for {plan.extra_flops:.0%} more FLOPs",
            fontsize=11,
        )
        figure.savefig(PICTURE, metadata={"Date": None, "Creator": None})
    print(plan)


if __name__ == "__main__":
    main()
