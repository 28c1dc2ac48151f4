"""Train an LSTM to predict the next character of a text, then let it write."""

import argparse
import math
import sys
from pathlib import Path

import numpy as np
from tqdm import tqdm

import gluonx as mx
from gluonx import autograd, gluon, nd, nn, rnn


class LanguageModel(gluon.HybridBlock):
    def __init__(self, characters, hidden, layers, dropout, **kwargs):
        super().__init__(**kwargs)
        with self.name_scope():
            self.embed = nn.Embedding(characters, hidden, weight_initializer=mx.init.Normal(1))
            self.lstm = rnn.LSTM(hidden, layers, dropout=dropout)
            self.output = nn.Dense(characters, flatten=False)

    def hybrid_forward(self, F, x, states):
        """Characters (time, batch) give scores (time, batch, characters) and the next states."""
        features, states = self.lstm(self.embed(x), states)
        return self.output(features), states


def read_text(path):
    if path is None:
        from pydoc_data.topics import topics

        return "\n".join(topics.values())
    try:
        return path.read_text(encoding="utf-8-sig")  # drops a byte order mark, and turns CRLF into LF
    except OSError as error:
        raise SystemExit(f"Cannot read {path}: {error.strerror}.") from None
    except UnicodeDecodeError as error:
        raise SystemExit(f"{path} is not UTF-8 (see byte {error.start}). Save it as UTF-8.") from None


def windows(codes, options):
    """(inputs, targets), each (time, batch). Each column carries on from the same column of the window before."""
    columns = codes[: len(codes) - len(codes) % options.batch_size].reshape(options.batch_size, -1).T
    starts = range(0, len(columns) - options.steps, options.steps)
    return [(columns[i : i + options.steps], columns[i + 1 : i + 1 + options.steps]) for i in starts]


def perplexity(net, batches, ctx, trainer=None):
    """Read the batches in order, training on them if there is a trainer."""
    loss_fn = gluon.loss.SoftmaxCrossEntropyLoss()
    loss_fn.hybridize()
    states, total = net.lstm.begin_state(batches[0][0].shape[1], ctx=ctx), 0
    for x, y in tqdm(batches, leave=False, disable=None):
        # The states carry over, but their history does not: backward stops at the start of the window.
        states = [state.detach() for state in states]
        with autograd.record() if trainer else autograd.pause():
            scores, states = net(nd.array(x, ctx, "int32"), states)
            loss = loss_fn(scores, nd.array(y, ctx, "int32")).mean()
        if trainer:
            loss.backward()
            gluon.utils.clip_global_norm([p.grad(ctx) for p in net.collect_params().values()], 1.0)
            trainer.step(1)
        total += loss.asscalar()
    return math.exp(total / len(batches))


def write(net, alphabet, first, count, ctx):
    """Draw ``count`` characters, each given those before it."""
    codes, states = [first], net.lstm.begin_state(1, ctx=ctx)
    for _ in range(count):
        scores, states = net(nd.array([codes[-1:]], ctx, "int32"), states)
        codes.append(int(nd.random.multinomial(nd.softmax(scores.reshape(-1), temperature=0.7)).asscalar()))
    return "".join(alphabet[code] for code in codes)


def positive(text):
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, not {text}")
    return int(text)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, the language reference in Python's help")
    parser.add_argument("--epochs", type=positive, default=3)
    parser.add_argument("--batch-size", type=positive, default=32)
    parser.add_argument("--steps", type=positive, default=35, help="characters that each backward pass reaches over")
    parser.add_argument("--hidden", type=positive, default=128)
    parser.add_argument("--layers", type=positive, default=2)
    parser.add_argument("--dropout", type=float, default=0.1, help="between layers")
    parser.add_argument("--lr", type=float, default=0.005)
    parser.add_argument("--write", type=int, default=300, help="characters to write at the end")
    options = parser.parse_args()

    text = read_text(options.text)
    needed = 10 * options.batch_size * (options.steps + 1)
    if len(text) < needed:
        raise SystemExit(f"The text has {len(text)} characters, and needs {needed}. Lower --batch-size or --steps.")
    alphabet = sorted(set(text))
    numbers = {character: code for code, character in enumerate(alphabet)}
    codes = np.array([numbers[character] for character in text])
    train, held_out = (windows(part, options) for part in np.split(codes, [len(codes) - len(codes) // 10]))
    print(f"{len(text)} characters, {len(alphabet)} distinct")

    mx.random.seed(0)
    ctx = mx.gpu() if mx.num_gpus() else mx.cpu()
    net = LanguageModel(len(alphabet), options.hidden, options.layers, options.dropout)
    net.initialize(mx.init.Xavier(), ctx)
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": options.lr})
    for epoch in range(1, options.epochs + 1):
        trained = perplexity(net, train, ctx, trainer)
        print(f"epoch {epoch}: perplexity {trained:.2f} in training, {perplexity(net, held_out, ctx):.2f} held out")
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the text's characters
    print(write(net, alphabet, int(codes[0]), options.write, ctx))


if __name__ == "__main__":
    main()
