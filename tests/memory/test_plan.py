import itertools

import jax
import numpy as np
import pytest
from matplotlib import figure

import gluonx as mx
from gluonx import autograd, nd, nn
from gluonx._compiler._chain import Chain, Option
from gluonx._compiler._search import choices_of, search
from gluonx.memory._timeline import timeline
from tests.memory.models import chain, ready, step


@pytest.fixture(scope="module")
def smallest():
    net, x = ready(lambda: chain(3))
    return net, x, mx.memory.plan(net, x, budget="min")


def test_nothing_is_recomputed_when_the_plain_step_fits(smallest):
    net, x, least = smallest
    plan = mx.memory.plan(net, x, budget=least.baseline_bytes)
    assert (plan.extra_flops, plan.peak_bytes) == (0, least.baseline_bytes)


def test_cheap_operations_are_recomputed_first(smallest):
    net, x, least = smallest
    budget = (least.baseline_bytes + least.peak_bytes) // 2
    plan = mx.memory.plan(net, x, budget=budget)
    assert plan.peak_bytes <= budget
    assert 0 < plan.extra_flops <= least.extra_flops
    assert "recompute cheap operations" in str(plan)


def test_a_budget_that_cannot_be_met_gives_one_that_can():
    net, x = ready(lambda: chain(1))
    net.hybridize(memory_budget="1KiB")
    with pytest.raises(mx.memory.BudgetError, match="The least that it can is") as raised, autograd.record():
        net(x)
    assert (net[0][1].running_mean.data() == 0).min()
    least = raised.value.least_bytes
    assert mx.memory.plan(net, x, budget=least).peak_bytes <= least


@pytest.mark.parametrize("budget", ["2 gigs", "", "-1GiB", 0, True, float("nan"), [1]])
def test_a_malformed_size_shows_valid_ones(budget):
    with pytest.raises(ValueError, match='"2GiB"'):
        nn.Dense(2).hybridize(memory_budget=budget)


def test_the_table_has_block_names_and_totals(smallest):
    lines = str(smallest[2]).splitlines()
    assert lines[3].startswith("0")
    assert lines[-1].endswith(f"{smallest[2].extra_flops:.1%}")


def test_the_plot_shows_both_steps_with_the_compilers_peaks(smallest):
    plan = smallest[2]
    plain, plain_peak, planned, planned_peak = (
        np.array(line.get_ydata()) * 2**20 for line in plan.plot(figure.Figure().subplots()).lines[:4]
    )
    assert (plain_peak[0], planned_peak[0]) == (plan.baseline_bytes, plan.peak_bytes)
    assert plain.max() > planned.max() == pytest.approx(plan._chosen.candidate.estimate)


def test_the_timeline_of_every_schedule_peaks_at_its_estimate(smallest):
    planner = smallest[2]._planner
    for candidate in planner.pareto_front:
        progress, sizes = np.array(timeline(planner.chain, [each.segment for each in candidate.steps()])).T
        assert (np.diff(progress) >= 0).all()
        assert sizes.max() == pytest.approx(candidate.estimate)


def test_the_plot_of_the_front_marks_the_plan(smallest):
    plan = smallest[2]
    point = plan.plot_front(figure.Figure().subplots()).lines[2].get_xydata()
    np.testing.assert_allclose(point, [[100 * plan.extra_flops, plan.peak_bytes / 2**20]])


def test_nothing_after_until_is_recomputed(smallest):
    net, x, least = smallest
    plan = mx.memory.plan(net, jax.ShapeDtypeStruct(x.shape, "float32"), budget="min", until=net[1])
    assert least.peak_bytes < plan.peak_bytes < plan.baseline_bytes
    assert "keep everything" in str(plan).splitlines()[-3]
    with pytest.raises(ValueError, match="until must be one of the blocks inside"):
        mx.memory.plan(net, x, until=nn.Dense(1))


def test_training_reuses_the_compilation_that_confirmed_the_plan(caplog):
    net, x = ready(lambda: chain(2))
    net.hybridize(memory_budget="1GiB")
    with jax.log_compiles():
        step(net, x)
    compiled = [line for line in caplog.messages if line.startswith("Finished XLA") and "HybridSequential" in line]
    assert len(compiled) == 2


def test_prediction_needs_no_plan():
    net, x = ready(lambda: nn.Dense(2))
    net.hybridize(memory_budget=1)
    assert net(nd.ones(x.shape)).shape == (4, 2)


def random_chain(seed, size):
    random = np.random.default_rng(seed)

    def totals(amounts):
        running = np.concatenate([[0.0], np.cumsum(amounts)])
        return np.where(np.tri(size + 1, dtype=bool), np.inf, running[None] - running[:, None])

    heavy, light, work, inputs = random.integers(1, 30, (4, size))
    boundary = np.append(inputs, 0)[:, None] + np.zeros(size + 1)
    keep = Option(np.nan_to_num(totals(heavy + light), posinf=0), 0 * boundary, 0 * boundary + 5)
    cheap = Option(boundary + totals(heavy), totals(np.ones(size)), totals(light) + 5)
    full = Option(boundary, totals(work + 1), totals(heavy + light) + 5)
    return Chain(list(range(size + 1)), keep, cheap, full, 1000)


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.filterwarnings("ignore:invalid value")
def test_the_dynamic_program_finds_what_brute_force_does(seed):
    size = 5
    chain = random_chain(seed, size)
    options, points = [choice.option for choice in choices_of(chain)], set()
    for marks in itertools.product([False, True], repeat=size - 1):
        segments = list(itertools.pairwise([0, *itertools.compress(range(1, size), marks), size]))
        for picked in itertools.product(options, repeat=len(segments)):
            kept, flops, working = zip(
                *([m[at] for m in o] for o, at in zip(picked, segments, strict=True)), strict=True
            )
            points.add((round(sum(kept) + max(working), 4), sum(flops)))
    front = []
    for memory, flops in sorted(points):
        if np.isfinite(memory) and (not front or flops < front[-1][1]):
            front.append((memory, flops))
    found = [(each.estimate, each.flops) for each in search(chain, most_caps=10**6, resolution=0)]
    np.testing.assert_allclose(found[::-1], front)
