import re

import numpy as np
import optax
import pytest

import gluonx as mx
from gluonx import gluon, nn
from gluonx.contrib import estimator as e
from gluonx.contrib.nn import SyncBatchNorm
from tests.common import close, rand
from tests.contrib.estimator.setups import build, figures, loader, on, values


def both_ways(make, data=loader, handlers=lambda: [], **options):
    """Fit as by default and in the loop, compare all that handlers see, and give the first Estimator."""
    runs = []
    for compiled in (None, False):
        est, seen = make(), []

        def watch(est, batch, seen=seen, **kwargs):
            grads = [g for p in est.net.collect_params().values() if p.grad_req != "null" for g in p.list_grad()]
            seen.extend((x.context, x.asnumpy()) for x in [*kwargs["pred"], *kwargs["label"], *kwargs["loss"], *grads])

        given = [*handlers(), on("batch_end", watch)]
        est.fit(data(), event_handlers=given, compiled=compiled, **{"epochs": 2, **options})
        runs.append((est, seen))
    (est, seen), (looped, wanted) = runs
    assert looped.compiled_batches == 0
    for (ctx, got), (home, want) in zip(seen, wanted, strict=True):
        assert ctx == home
        close(got, want, 1e-4)
    close(values(est), values(looped), 1e-4)
    for name, column in figures(looped.history).items():
        close(est.history[name], column, 1e-4)
    return est


@pytest.mark.parametrize(
    ("norm", "contexts", "size", "hybridize", "counts"),
    [(nn.BatchNorm, 1, 20, False, (6, 0)), (nn.BatchNorm, 2, 17, True, (4, 2)), (SyncBatchNorm, 2, 23, False, (4, 2))],
)
def test_the_compiled_step_gives_the_loops_numbers(norm, contexts, size, hybridize, counts):
    est = both_ways(
        lambda: build(nn.Dense(4), norm(), nn.Dropout(0.2), contexts=contexts, hybridize=hybridize),
        lambda: loader(size),
    )
    assert (est.compiled_batches, est.loop_batches) == counts
    assert est._compiler._step._programs._traces == (2 if contexts == 1 else 1)


def test_an_optax_trainer_without_a_rate():
    est = both_ways(lambda: build(optimizer=optax.adam(0.1)), lambda: loader(8))
    assert (est.compiled_batches, est.loop_reason, "learning rate" in est.history) == (2, None, False)


def test_batches_along_the_second_axis():
    def make():
        mx.random.seed(0)
        with pytest.warns(UserWarning, match="No trainer"):
            return e.Estimator(
                nn.Dense(2, flatten=False), gluon.loss.L2Loss(batch_axis=1), context=[mx.cpu(0), mx.cpu(1)]
            )

    dataset = gluon.data.ArrayDataset(rand(0, 3, 4, 5), rand(1, 3, 4, 2))
    est = both_ways(make, lambda: gluon.data.DataLoader(dataset, 3), batch_axis=1)
    assert est.compiled_batches == 2


class Counting(gluon.HybridBlock):
    calls = 0

    def hybrid_forward(self, F, x):
        self.calls += 1
        return x * self.calls


class Reading(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return x / x.abs().max().asscalar()


class Halving(e.GradientUpdateHandler):
    def batch_end(self, estimator, *args, **kwargs):
        estimator.trainer.step(16)


def hooked():
    layer = nn.Activation("tanh")
    layer.register_forward_hook(lambda block, inputs, output: None)
    return layer


def clip(est, **kwargs):
    gluon.utils.clip_global_norm([p.grad() for p in est.net.collect_params().values()], 0.1)


@pytest.mark.parametrize(
    ("reason", "layer", "handler"),
    [
        ("Counting .* hybridize", Counting, None),
        ("Reading", Reading, None),
        ("Lambda", lambda: nn.Lambda(lambda x: x * np.random.rand()), None),
        ("hooks", hooked, None),
        ("before the update", nn.Flatten, on("batch_end", clip, -3000)),
        ("GradientUpdateHandler", nn.Flatten, Halving()),
    ],
)
def test_what_tracing_would_change_runs_in_the_loop(reason, layer, handler):
    est = both_ways(lambda: build(layer()), lambda: loader(8), lambda: [handler] if handler else [])
    assert est.compiled_batches == 0
    assert re.search(reason, est.loop_reason)


def test_forcing_traces_python_code_or_says_why_it_cannot():
    est = build(Counting())
    est.fit(loader(16), epochs=1, compiled=True)
    assert (est.compiled_batches, est.net[0].calls) == (2, 2)
    with pytest.raises(ValueError, match="compiled=True, because tracing failed"):
        build(Reading()).fit(loader(), epochs=1, compiled=True)
    with pytest.raises(ValueError, match="before the update"):
        build().fit(loader(), epochs=1, event_handlers=on("batch_end", clip, -3000), compiled=True)


def test_what_a_handler_changes_takes_effect():
    def change(est, batch):
        if est.current_batch == 1:
            est.loss._weight = 3.0
        if est.current_batch == 2:
            est.net[0].bias.grad_req = "null"
            est.trainer.set_learning_rate(0.5)

    assert both_ways(build, lambda: loader(16), lambda: [on("batch_begin", change)]).compiled_batches == 4


def test_a_parameter_outside_the_trainer_still_gets_its_gradient():
    def make():
        est = build()
        est.trainer = gluon.Trainer([est.net[0].weight], "sgd")
        return est

    assert "bias" in both_ways(make, lambda: loader(8)).loop_reason


def test_shapes_that_keep_changing_are_not_all_compiled(monkeypatch):
    monkeypatch.setattr(e._compiled, "_MAX_SHAPES", 1)
    est = both_ways(build)
    assert (est.compiled_batches, est.loop_batches) == (4, 2)
    assert "keep changing" in est.loop_reason


def test_a_context_without_samples_spoils_no_metric():
    def make(contexts):
        mx.random.seed(0)
        net = nn.Dense(1)
        net.initialize(ctx=[mx.cpu(i) for i in range(contexts)])
        return e.Estimator(
            net, gluon.loss.L2Loss(), mx.metric.MSE(), trainer=gluon.Trainer(net.collect_params(), "sgd")
        )

    one, two = (make(contexts).fit(loader(1), loader(1), epochs=2) for contexts in (1, 2))
    close(list(figures(two).values()), list(figures(one).values()))
