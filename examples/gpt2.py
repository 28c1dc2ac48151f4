"""Load GPT-2 from the Hugging Face Hub into Blocks, fine-tune it within a memory budget, and let it write.

In a clone of the repository, run `pip install ".[examples]"` and then `python examples/gpt2.py`. The first run
downloads 550 MB, and fine-tuning needs about 4 GiB of memory.
"""

import argparse
import json
import math
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from language_model import positive, read_text
from safetensors.numpy import load_file
from tqdm import trange

import gluonx as mx
from gluonx import autograd, gluon, nd, nn
from gluonx.contrib.nn import TransformerBlock

MODEL = "openai-community/gpt2"
# Settings of config.json for which this model has only one value.
FIXED = {
    "model_type": "gpt2",
    "activation_function": "gelu_new",
    "scale_attn_weights": True,
    "scale_attn_by_inverse_layer_idx": False,
    "add_cross_attention": False,
    "tie_word_embeddings": True,
}
# The layers of a block, by their names in the checkpoint. Its `c_attn` holds three projections side by side.
NORMS = {"ln_1": "attention_norm", "ln_2": "ffn_norm"}
PROJECTIONS = {
    "attn.c_attn": ["attention.query_proj", "attention.key_proj", "attention.value_proj"],
    "attn.c_proj": ["attention.out_proj"],
    "mlp.c_fc": ["ffn.0"],
    "mlp.c_proj": ["ffn.2"],
}


class GPT2(gluon.HybridBlock):
    """The network that ``config``, the contents of a config.json, describes."""

    def __init__(self, config):
        super().__init__()
        for name, value in FIXED.items():
            if config.get(name, value) != value:
                raise ValueError(f"This example needs a model with {name}={value!r}, not {config[name]!r}.")
        units, epsilon, self.context = config["n_embd"], config["layer_norm_epsilon"], config["n_positions"]
        self.tokens = nn.Embedding(config["vocab_size"], units)
        self.positions = nn.Embedding(self.context, units)
        self.dropout = nn.Dropout(config["embd_pdrop"])
        self.blocks = nn.HybridSequential()
        for _ in range(config["n_layer"]):
            sizes = units, config["n_head"], config.get("n_inner")
            rates = config["resid_pdrop"], config["attn_pdrop"]
            self.blocks.add(TransformerBlock(*sizes, *rates, activation="gelu_tanh", causal=True, epsilon=epsilon))
        self.norm = nn.LayerNorm(epsilon=epsilon, in_channels=units)
        # The output layer shares its weight with the embedding.
        self.output = nn.Dense(config["vocab_size"], use_bias=False, flatten=False, params=self.tokens.params)

    def init_cache(self, batch_size, max_length):
        """An empty cache for each block."""
        self.need_room(max_length)
        return [block.init_cache(batch_size, max_length) for block in self.blocks]

    def need_room(self, length):
        if length > self.context:
            raise ValueError(f"The model takes at most {self.context} tokens, not {length}. Ask for fewer.")

    def forward(self, tokens, cache=None):
        """Tokens (batch, length) give the scores (batch, length, vocabulary) of the token after each.

        With a cache, they give the scores (batch, vocabulary) of the token after the last, and the next cache.
        """
        self.need_room(tokens.shape[1])
        places = nd.arange(tokens.shape[1], ctx=tokens.context, dtype="int32")
        x = self.dropout(self.tokens(tokens) + self.positions(places if cache is None else places + cache[0].length))
        if cache is None:
            return self.output(self.norm(self.blocks(x)))
        advanced = []
        for block, own in zip(self.blocks, cache, strict=True):
            x, own = block(x, cache=own)
            advanced.append(own)
        return self.output(self.norm(x[:, -1])), advanced


class NextTokenLoss(gluon.HybridBlock):
    """The network with its loss, so that a memory budget covers the scores, which are the largest array."""

    def __init__(self, net):
        super().__init__()
        self.net, self.loss = net, gluon.loss.SoftmaxCrossEntropyLoss()

    def forward(self, tokens):
        """Tokens (batch, length + 1) give each row's mean loss, (batch,)."""
        return self.loss(self.net(tokens[:, :-1]), tokens[:, 1:])


def fetch(model, file):
    """The path of a file of ``model``, which is a folder or a name on the Hub."""
    return Path(model, file) if Path(model).is_dir() else Path(hf_hub_download(model, file))


def load(model=MODEL, ctx=None, **changes):
    """The network with its published weights. ``changes`` replace settings of its config.json."""
    net = GPT2(json.loads(fetch(model, "config.json").read_text()) | changes)
    saved = {key.removeprefix("transformer."): x for key, x in load_file(fetch(model, "model.safetensors")).items()}
    values = {"tokens.weight": saved["wte.weight"], "output.weight": saved["wte.weight"]}
    values |= {"positions.weight": saved["wpe.weight"], "norm.gamma": saved["ln_f.weight"]}
    values |= {"norm.beta": saved["ln_f.bias"]}
    for i in range(len(net.blocks)):
        for theirs, ours in NORMS.items():
            values[f"blocks.{i}.{ours}.gamma"] = saved[f"h.{i}.{theirs}.weight"]
            values[f"blocks.{i}.{ours}.beta"] = saved[f"h.{i}.{theirs}.bias"]
        for theirs, layers in PROJECTIONS.items():
            for kind in ("weight", "bias"):  # its weights are (inputs, outputs), and a Dense has the transpose
                parts = np.split(saved[f"h.{i}.{theirs}.{kind}"].T, len(layers))
                values |= {f"blocks.{i}.{ours}.{kind}": part for ours, part in zip(layers, parts, strict=True)}
    net.load_dict(values, ctx, cast_dtype=True)
    return net


def generate(net, prompt, count, temperature=0.0):
    """``count`` tokens, (batch, count), to follow ``prompt``, (batch, length). Temperature 0 takes the likeliest."""
    cache = net.init_cache(len(prompt), prompt.shape[1] + count)
    tokens, written = prompt, []
    for _ in range(count):
        scores, cache = net(tokens, cache)
        chosen = nd.random.multinomial(nd.softmax(scores / temperature)) if temperature else scores.argmax(axis=1)
        tokens = chosen.astype("int32").reshape(-1, 1)
        written.append(tokens)
    return np.hstack([each.asnumpy() for each in written])


def fine_tune(net, codes, options, ctx):
    """Train on random stretches of the first nine tenths of ``codes``, and report the perplexity of the rest."""
    if len(codes) < (needed := 10 * (options.context + 1)):
        raise ValueError(f"The text has {len(codes)} tokens, and needs {needed}. Lower --context.")
    train, held_out = np.split(np.array(codes), [len(codes) - len(codes) // 10])
    shuffler = np.random.default_rng(0)

    def batch(part):
        starts = shuffler.integers(len(part) - options.context, size=(options.batch_size, 1))
        return nd.array(part[starts + np.arange(options.context + 1)], ctx, "int32")

    tests, loss_of = [batch(held_out) for _ in range(4)], NextTokenLoss(net)
    loss_of.hybridize(memory_budget=options.budget)  # the first step makes the plan

    def report(when):
        losses = [loss_of(tokens).mean().asscalar() for tokens in tests]
        print(f"held-out perplexity {when} fine-tuning: {math.exp(np.mean(losses)):.2f}")

    report("before")
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": options.lr})
    for _ in (bar := trange(options.steps, leave=False, disable=None)):
        with autograd.record():
            loss = loss_of(batch(train))
        loss.backward()
        trainer.step(options.batch_size)
        bar.set_postfix(loss=f"{loss.mean().asscalar():.3f}", refresh=False)
    report("after")


def main(arguments=None):
    from tokenizers import Tokenizer  # here, so that the model can be imported without it

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a name on the Hub, or a folder; default: %(default)s")
    parser.add_argument("--text", type=Path, help="a UTF-8 file; by default, the language reference in Python's help")
    parser.add_argument("--budget", default="256MiB", help='for activations: a size, or "min"; default: %(default)s')
    parser.add_argument("--steps", type=int, default=20, help="of fine-tuning; 0 leaves the model as it is")
    parser.add_argument("--batch-size", type=positive, default=2)
    parser.add_argument("--context", type=positive, default=128, help="tokens in each row of a batch")
    parser.add_argument("--lr", type=float, default=5e-5)
    parser.add_argument("--prompt", default="The with statement is used to")
    parser.add_argument("--write", type=positive, default=60, help="tokens to write after the prompt")
    parser.add_argument("--temperature", type=float, default=0.7, help="0 always takes the likeliest token")
    options = parser.parse_args(arguments)
    if options.steps < 0 or options.temperature < 0 or not options.prompt:
        parser.error("--steps and --temperature must be 0 or more, and --prompt must have some text")

    mx.random.seed(0)
    ctx = mx.gpu() if mx.num_gpus() else mx.cpu()
    try:
        tokenizer = Tokenizer.from_str(fetch(options.model, "tokenizer.json").read_text(encoding="utf-8"))
        net, prompt = load(options.model, ctx), tokenizer.encode(options.prompt).ids
        net.need_room(len(prompt) + options.write)
        net.hybridize()
        if options.steps:
            fine_tune(net, tokenizer.encode(read_text(options.text)).ids, options, ctx)
    except (OSError, ValueError) as error:  # among them mx.memory.BudgetError
        raise SystemExit(error) from None
    [written] = generate(net, nd.array([prompt], ctx, "int32"), options.write, options.temperature)
    sys.stdout.reconfigure(errors="replace")  # the terminal may lack some of the characters
    print(tokenizer.decode(prompt + written.tolist()))


if __name__ == "__main__":
    main()
