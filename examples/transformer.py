"""Train a small causal transformer within a memory budget to predict a text's next character, then let it write."""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
from language_model import positive, read_text
from tqdm import trange

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib.nn import TransformerBlock


class Transformer(gluon.HybridBlock):
    def __init__(self, characters, context, units, heads, layers, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.embed = nn.Embedding(characters, units, weight_initializer=mx.init.Normal(0.3))
            self.positions = self.params.get("positions", shape=(context, units), init=mx.init.Normal(0.3))
            self.blocks = nn.HybridSequential()
            self.blocks.add(*(TransformerBlock(units, heads, causal=True) for _ in range(layers)), nn.LayerNorm())
            self.output = nn.Dense(characters, flatten=False)

    def hybrid_forward(self, F, x, positions):
        """Characters (batch, context) give scores (batch, context, characters) for the next ones."""
        return self.output(self.blocks(self.embed(x) + positions))


def batch(codes, shuffler, options, ctx):
    """Random stretches of the text, and the same one character later."""
    starts = shuffler.integers(len(codes) - options.context, size=(options.batch_size, 1))
    rows = codes[starts + np.arange(options.context + 1)]
    return nd.array(rows[:, :-1], ctx, "int32"), nd.array(rows[:, 1:], ctx, "int32")


def write(net, codes, count, context, ctx):
    """Draw ``count`` characters after ``codes``. The input keeps one shape, so it is compiled once."""
    codes = list(codes)
    for _ in range(count):
        recent = codes[-context:]
        scores = net(nd.array([recent + [0] * (context - len(recent))], ctx, "int32"))[0, len(recent) - 1]
        codes.append(int(nd.random.multinomial(nd.softmax(scores, temperature=0.7)).asscalar()))
    return codes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, the language reference in Python's help")
    parser.add_argument("--budget", default="32MiB", help='for activations: a size, or "min"; default: %(default)s')
    parser.add_argument("--steps", type=positive, default=500)
    parser.add_argument("--batch-size", type=positive, default=32)
    parser.add_argument("--context", type=positive, default=64, help="characters that the model sees at once")
    parser.add_argument("--units", type=positive, default=64)
    parser.add_argument("--heads", type=positive, default=4)
    parser.add_argument("--layers", type=positive, default=3)
    parser.add_argument("--lr", type=float, default=0.005)
    parser.add_argument("--write", type=int, default=300, help="characters to write at the end")
    options = parser.parse_args()

    text = read_text(options.text)
    if len(text) < (needed := 10 * (options.context + 1)):
        raise SystemExit(f"The text has {len(text)} characters, and needs {needed}. Lower --context.")
    alphabet, codes = np.unique([ord(character) for character in text], return_inverse=True)
    train, held_out = np.split(codes, [len(codes) - len(codes) // 10])
    print(f"{len(text)} characters, {len(alphabet)} distinct")

    mx.random.seed(0)
    shuffler = np.random.default_rng(0)
    ctx = mx.gpu() if mx.num_gpus() else mx.cpu()
    tests = [batch(held_out, shuffler, options, ctx) for _ in range(10)]
    try:
        net = Transformer(len(alphabet), options.context, options.units, options.heads, options.layers)
        net.initialize(mx.init.Xavier(), ctx)
        plan = mx.memory.plan(net, tests[0][0], budget=options.budget)
    except (ValueError, mx.memory.BudgetError) as error:
        raise SystemExit(error) from None
    print(plan)
    net.hybridize(memory_budget=plan)

    loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
    loss_fn.hybridize()

    def report(when):
        losses = [loss_fn(net(x), y).mean().asscalar() for x, y in tests]
        print(f"held-out perplexity {when} training: {math.exp(np.mean(losses)):.2f}")

    report("before")
    schedule = mx.lr_scheduler.CosineScheduler(options.steps, options.lr, warmup_steps=options.steps // 20)
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": options.lr, "lr_scheduler": schedule})
    for _ in (bar := trange(options.steps, leave=False, disable=None)):
        x, y = batch(train, shuffler, options, ctx)
        with autograd.record():
            loss = loss_fn(net(x), y)
        loss.backward()
        trainer.step(options.batch_size)
        bar.set_postfix(loss=f"{loss.mean().asscalar():.3f}", refresh=False)
    report("after")
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the text's characters
    print("".join(map(chr, alphabet[write(net, codes[:1].tolist(), options.write, options.context, ctx)])))


if __name__ == "__main__":
    main()
