"""Each training route, compiled for H100s."""

import re

import pytest

from benchmarks.h100 import collectives
from benchmarks.h100_steps import programs, step_peak, without_values
from benchmarks.networks import sequence
from gluonx import nn
from gluonx.contrib import amp
from gluonx.contrib.nn import SyncBatchNorm

LAYERS, WIDTH = 8, 4096
WEIGHT = 4 * WIDTH**2


def compiled(net=None, shape=(64, WIDTH), **options):
    net = without_values(net or sequence(*(nn.Dense(WIDTH, "relu", use_bias=False) for _ in range(LAYERS))))
    return programs(net, lambda x: net(x).square().sum(1), [(shape, "float32")], **options)


def schedule(program):
    """A letter for each product (p), and for the start (s) and end (d) of each sum over devices, in order."""
    entry = program.as_text().partition("\nENTRY ")[2]
    letters = {
        "s": r" (all-reduce|reduce-scatter)-start\(",
        "d": r" (all-reduce|reduce-scatter)-done\(",
        "p": r"__triton\w*gemm|__cublas",
    }
    return "".join(letter for line in entry.splitlines() for letter, text in letters.items() if re.search(text, line))


def test_replicated_training_sums_each_gradient_once_while_backward_runs():
    gradients, update, _ = compiled()
    assert collectives(gradients) == {"all-reduce": [WEIGHT] * LAYERS} and not collectives(update)
    assert len(re.findall("sp+d", schedule(gradients))) >= LAYERS // 2


def test_sharded_states_scatter_the_gradients_and_gather_the_new_weights():
    gradients, update, state_bytes = compiled(shard="states")
    assert collectives(gradients) == {"reduce-scatter": [WEIGHT // 8] * LAYERS}
    assert sum(collectives(update)["all-gather"]) == LAYERS * WEIGHT
    assert state_bytes == 2 * LAYERS * WEIGHT // 8


@pytest.mark.parametrize("micro_batches", [1, 2])
def test_sharded_parameters_are_never_all_on_one_device(micro_batches):
    gradients, update, state_bytes = compiled(shard="parameters", micro_batches=micro_batches)
    assert set(collectives(gradients)) == {"all-gather", "reduce-scatter"} and not collectives(update)
    # Slices of the weights, their gradients and two moments, and a few whole layers.
    assert step_peak(gradients, update, state_bytes) < 5 * LAYERS * WEIGHT / 8 + 5 * WEIGHT
    assert "spd" in re.sub("p+", "p", schedule(gradients)) or micro_batches > 1


def test_mixed_precision_gathers_weights_in_16_bits():
    amp.init("bfloat16")
    try:
        gradients, _, _ = compiled(shard="parameters")
    finally:
        amp.turn_off()
    assert set(collectives(gradients)["all-gather"]) == {WEIGHT // 2}


def test_a_checkpoint_saves_memory():
    def temporaries(recomputed):
        blocks = [sequence(*(nn.Dense(64, "tanh") for _ in range(4))) for _ in range(4)]
        net = sequence(*(block.remat() if recomputed else block for block in blocks))
        return compiled(net, (2**16, 64))[0].memory_analysis().temp_size_in_bytes

    assert temporaries(True) < 0.7 * temporaries(False)


def test_sync_batchnorm_sends_only_its_moments():
    net = sequence(nn.Conv2D(16, 3, use_bias=False), SyncBatchNorm(), nn.Flatten())
    sent = collectives(compiled(net, (8, 3, 32, 32))[0])
    gradient_bytes = 4 * (16 * 3 * 9 + 2 * 16)
    assert set(sent) == {"all-reduce"} and gradient_bytes < sum(sent["all-reduce"]) <= gradient_bytes + 6 * 4 * 16
