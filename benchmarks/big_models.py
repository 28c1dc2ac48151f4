"""Memory and collectives of two big training steps on 8 H100s, beside the same models in plain JAX.

These are the compiler's figures: nothing runs. Each case is compiled in a fresh process.
"""

import argparse
import json
import subprocess
import sys

from benchmarks import big_models_jax
from benchmarks.cudnn import pretending_cudnn
from benchmarks.h100 import collectives
from benchmarks.h100_steps import peak, programs, step_peak, without_values
from benchmarks.networks import face_resnet, sequence
from gluonx import gluon, nn, optimizer
from gluonx.contrib import amp
from gluonx.contrib.nn import TransformerBlock, convert_sync_batchnorm

IMAGES, CLASSES = 64, 10_000
TRANSFORMER = {"layers": 32, "width": 4096, "heads": 32, "words": 65536, "batch": 2, "length": 4096}
LOSS = gluon.loss.SoftmaxCrossEntropyLoss()


def resnet100():
    stem, units, head, shape = face_resnet()
    net = sequence(stem, *units, head, nn.Dense(CLASSES))
    convert_sync_batchnorm(net)
    without_values(net)
    batch = [((IMAGES, *shape), "float32"), ((IMAGES,), "int32")]
    return programs(net, lambda x, y: LOSS(net(x), y), batch, optimizer=optimizer.SGD(momentum=0.9))


def transformer(layers, width, heads, words, batch, length):
    blocks = [TransformerBlock(width, heads, causal=True, use_bias=False).remat() for _ in range(layers)]
    net = sequence(nn.Embedding(words, width), *blocks, nn.LayerNorm(), nn.Dense(words, flatten=False, use_bias=False))
    without_values(net)
    amp.init("bfloat16")
    try:
        return programs(net, lambda x, y: LOSS(net(x), y), [((batch, length), "int32")] * 2, shard="parameters")
    finally:
        amp.turn_off()


def measure(model, by_hand, layers):
    sizes = TRANSFORMER | {"layers": layers}
    with pretending_cudnn():
        if by_hand:
            is_resnet = model == "resnet100"
            program = big_models_jax.resnet100(IMAGES, CLASSES) if is_resnet else big_models_jax.transformer(**sizes)
            memory, parts = peak(program), [program]
        else:
            *parts, state_bytes = resnet100() if model == "resnet100" else transformer(**sizes)
            memory = step_peak(*parts, state_bytes)
    found = [(kind, each) for part in parts for kind, each in collectives(part).items()]
    return memory, ", ".join(f"{len(each)} {kind}s of {sum(each) / 2**30:.2f} GiB" for kind, each in sorted(found))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=["resnet100", "transformer"], help="resnet100, transformer")
    parser.add_argument("--layers", type=int, default=TRANSFORMER["layers"], help="of the transformer")
    parser.add_argument("--case", choices=("gluonx", "jax"), help="measure one case in this process, and print JSON")
    options = parser.parse_args()
    if options.case:
        print(json.dumps(measure(options.models[0], options.case == "jax", options.layers)))
        return
    print(
        "| Model | Written in | GiB on each device | Collectives, by their results on each device |\n"
        + "|---" * 4
        + "|"
    )
    for model in options.models:
        memory = {}
        for case in ("gluonx", "jax"):
            command = [sys.executable, "-m", __spec__.name, model, "--case", case, "--layers", str(options.layers)]
            memory[case], sent = json.loads(subprocess.check_output(command))
            print(f"| {model} | {case} | {memory[case] / 2**30:.1f} | {sent} |", flush=True)
        if memory["gluonx"] > min(1.15 * memory["jax"], 80e9):
            sys.exit(f"{model} needs over 80 GB, or over 1.15 times the memory that it does in plain JAX.")


if __name__ == "__main__":
    main()
