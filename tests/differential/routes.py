"""Train random networks three steps by every compiled route, and compare each with the imperative run.

    python -m tests.differential.routes [first seed] [count]

It prints each disagreement with its recipe, and exits with 1 if there is one.
"""

import multiprocessing
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor

import tests.conftest  # noqa: F401  # it sets JAX's options

# isort: split

import jax
import numpy as np
from gluonx.gluon.contrib.estimator import BatchEnd, Estimator

import gluonx as mx
from gluonx import autograd, gluon, nd
from tests.differential.nets import DRAWING, IMPURE, WIDTH, RandomNet, Recipe, Stateful

ROUTES = ["hybridize", "hybridize children", "remat", "remat children", "budget", "compile", "estimator", "functional"]


class Loss(gluon.loss.Loss):
    def __init__(self):
        super().__init__(None, 0)

    def forward(self, output, y):
        return (output.first - y).square().mean(axis=1) + 0.1 * next(iter(output.rest.values())).square().sum(axis=1)


class Run:
    def __init__(self, seed):
        self.recipe = recipe = Recipe.of(seed)
        draw = np.random.RandomState(seed)
        self.batches = [[nd.array(each) for each in draw.standard_normal((2, size, WIDTH))] for size in recipe.sizes]
        self.contexts = [mx.cpu(i) for i in range(recipe.contexts)]
        mx.random.seed(seed)
        self.net, self.loss = RandomNet(recipe.stages), Loss()
        self.net.initialize(mx.init.Uniform(0.7), self.contexts)
        self.net(self.batches[0][0])
        options = {"learning_rate": 0.05, **recipe.options}
        self.trainer = gluon.Trainer(self.net.collect_params(), recipe.optimizer, options)
        self.stateful = [layer for layer in dict.fromkeys(self.net.layers) if isinstance(layer, Stateful)]
        self.seen, self.steps = [], 0

    def loop_step(self, x, y):
        parameters, found = self.net.collect_params(), []
        trained = [each for each in parameters.values() if each.grad_req != "null"]
        for parameter in trained:
            parameter.grad_req = "add"
            parameter.zero_grad()
        for part in zip(*(gluon.utils.split_data(each, self.recipe.micro_batches) for each in (x, y)), strict=True):
            shards = zip(*(gluon.utils.split_and_load(x, self.contexts, even_split=False) for x in part), strict=True)
            with autograd.record():
                losses = [self.loss(self.net(x), y) for x, y in shards]
            autograd.backward(losses)
            found += losses
        self.trainer.step(len(x))
        return found

    def functional_step(self, x, y):
        net = self.net
        apply, params, state = mx.functional(net)

        def total(params):
            output, new_state = apply(params, state, x.asjax(), training=True)
            losses = ((output.first - y.asjax()) ** 2).mean(1) + 0.1 * (next(iter(output.rest.values())) ** 2).sum(1)
            return losses.sum(), (losses, new_state)

        grads, (losses, state) = jax.jit(jax.grad(total, has_aux=True))(params)
        # The Trainer makes the update, from gradients that a recorded product hands to it.
        net.load_dict({**grads, **state})
        trained = [p for p in net.collect_params().values() if p.grad_req != "null"]
        heads = [p.data().copy() for p in trained]
        net.load_dict({**params, **state})
        with autograd.record():
            product = nd.add_n(*[(p.data() * head).sum() for p, head in zip(trained, heads, strict=True)])
        product.backward()
        self.trainer.step(len(x))
        return [losses]

    def after_step(self, losses):
        self.seen.append([*losses, *(each for layer in self.stateful for each in layer.shown())])
        self.seen[-1] = [np.array(each).ravel() for each in self.seen[-1]]
        self.seen[-1] = np.concatenate(self.seen[-1][: len(losses)]), self.seen[-1][len(losses) :]
        for layer in self.stateful:
            layer.change(self.steps)
        self.steps += 1

    def fit(self):
        run = self

        class After(BatchEnd):
            def batch_end(self, estimator, *args, **kwargs):
                run.after_step(kwargs["loss"])

        estimator = Estimator(self.net, self.loss, mx.metric.Loss(), trainer=self.trainer, context=self.contexts)
        estimator.logger.disabled = True
        estimator.fit(
            gluon.data.DataLoader(self.batches, 1, batchify_fn=lambda one: one[0]),
            epochs=1,
            event_handlers=[After()],
            compiled=None,
        )

    def train(self, route):
        """Each step's losses and what the forward has stored, and then every parameter."""
        net, step = self.net, self.functional_step if route == "functional" else self.loop_step
        for block in [net] if route in ("hybridize", "remat") else net.layers if "children" in route else ():
            getattr(block, route.split()[0])()
        if route == "budget":
            net.hybridize(memory_budget="min")
        if route == "compile":
            whole = self.trainer.compile(lambda x, y: self.loss(net(x), y), micro_batches=self.recipe.micro_batches)
            step = lambda x, y: [whole(x, y)]  # noqa: E731
        if route == "estimator":
            net.hybridize()
            self.loss.hybridize()
            self.fit()
        else:
            for batch in self.batches:
                self.after_step(step(*batch))
        weights = [array.asnumpy().ravel() for p in net.collect_params().values() for array in p.list_data()]
        return np.concatenate([*(losses for losses, _ in self.seen), *weights]), [shown for _, shown in self.seen]


def _applies(recipe, route):
    if route == "functional":  # it takes its own key, and has no contexts
        return recipe.contexts == recipe.micro_batches == 1 and not recipe.has(DRAWING | IMPURE)
    return route != "estimator" or recipe.micro_batches == 1


def _difference(got, want):
    if got.shape != want.shape:
        return f"has {got.size} values for {want.size}"
    return None if np.allclose(got, want, rtol=1e-3, atol=1e-4) else f"off by {np.abs(got - want).max():.2g}"


def disagreements(seed, routes=ROUTES):
    """A line for each route whose run differs from the imperative one. Every net can be compiled, so an error does."""
    want, want_shown = Run(seed).train("imperative")
    found = []
    for route in (route for route in routes if _applies(Recipe.of(seed), route)):
        try:
            with warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*keeps being")
                got, shown = Run(seed).train(route)
        except Exception as error:
            found.append(f"{route}: {type(error).__name__}: {str(error).splitlines()[0][:160]}")
            continue
        pairs = [(got, want)]
        if route != "functional":  # which leaves the network as it was
            pairs += [
                (np.concatenate([[], *a]), np.concatenate([[], *b])) for a, b in zip(shown, want_shown, strict=True)
            ]
        found += [f"{route}: {problem}" for problem in (_difference(*pair) for pair in pairs) if problem][:1]
    return found


def main(first=0, count=2000, workers=2):
    agreed, seeds = 0, range(first, first + count)
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), max_tasks_per_child=200) as pool:
        for seed, found in zip(seeds, pool.map(disagreements, seeds), strict=True):
            agreed += not found
            if found:
                print(f"seed {seed}: {Recipe.of(seed)}", *found, sep="\n  ", flush=True)
            if (seed + 1 - first) % 100 == 0 or seed == seeds[-1]:
                print(f"{agreed} of {seed + 1 - first} nets agree by every route", flush=True)
    return agreed != count


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
