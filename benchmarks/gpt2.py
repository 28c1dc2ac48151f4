"""GPT-2's training step and generated tokens per second, in gluonx and in PyTorch with transformers.

Each framework has its own process, and they take turns. Both have the published weights in float32, no dropout, and
Adam, and decode greedily with a cache. A figure is the median of its rounds, and leaves out the first, compiling, call.
"""

import argparse
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

RATE = 5e-5


def prepare_gluonx(model, batch, prompt, count):
    sys.path.insert(0, str(Path(__file__).parent.parent / "examples"))
    import gpt2

    from gluonx import autograd, gluon, nd

    net = gpt2.load(model, embd_pdrop=0, attn_pdrop=0, resid_pdrop=0)
    loss_of = gpt2.NextTokenLoss(net)
    loss_of.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": RATE})
    batch, prompt = nd.array(batch, dtype="int32"), nd.array(prompt, dtype="int32")

    def step():
        with autograd.record():
            loss = loss_of(batch)
        loss.backward()
        trainer.step(len(batch))
        nd.waitall()
        return float(loss.mean().asscalar())

    return step, lambda: gpt2.generate(net, prompt, count).tolist()


def prepare_torch(model, batch, prompt, count):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    # The same function as the published "gelu_new", in one kernel. With the fused Adam, that is its fastest setting.
    settings = {"embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0, "activation_function": "gelu_pytorch_tanh"}
    net = transformers.GPT2LMHeadModel.from_pretrained(model, **settings)
    optimizer = torch.optim.Adam(net.parameters(), RATE, fused=True)
    batch, prompt = torch.tensor(batch), torch.tensor(prompt)
    net.generation_config.eos_token_id = None  # so that it writes all `count` tokens

    def step():
        net.train()
        optimizer.zero_grad()
        scores = net(batch[:, :-1], use_cache=False).logits
        loss = torch.nn.functional.cross_entropy(scores.flatten(0, 1), batch[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        return loss.item()

    def generate():
        net.eval()
        tokens = net.generate(prompt, attention_mask=torch.ones_like(prompt), max_new_tokens=count, do_sample=False)
        return tokens[:, prompt.shape[1] :].tolist()

    return step, generate


FRAMEWORKS = {"gluonx": prepare_gluonx, "torch": prepare_torch}


def serve(options):
    """Run the job that each line of input names, and reply with its times and its result."""
    random = np.random.default_rng(0)
    batch = random.integers(10_000, size=(options.batch_size, options.context + 1))
    prompt = random.integers(10_000, size=(options.sequences, options.prompt))
    step, generate = FRAMEWORKS[options.serve](options.model, batch, prompt, options.write)
    for line in sys.stdin:
        wall, cpu = time.perf_counter(), time.process_time()
        result = {"step": step, "generate": generate}[line.strip()]()
        found = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu, "result": result}
        print(json.dumps(found), flush=True)


def measure(jobs, rounds):
    """For each job and framework, the replies to a first call, to one that warms up, and then to each round."""
    command = [sys.executable, "-m", "benchmarks.gpt2", *sys.argv[1:], "--serve"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    workers = {name: subprocess.Popen([*command, name], **pipes) for name in FRAMEWORKS}
    found = {job: {name: [] for name in workers} for job in jobs}
    try:
        for job in jobs:
            for _ in range(rounds + 2):
                for name, worker in workers.items():
                    time.sleep(0.2)  # until the other's threads stop spinning
                    print(job, file=worker.stdin, flush=True)
                    if not (reply := worker.stdout.readline()):
                        raise SystemExit(f"{name} could not run. It needs the extras `examples` and `interop`.")
                    found[job][name].append(json.loads(reply))
    finally:
        for worker in workers.values():
            worker.communicate()
    return found


def report(found, options):
    def row(label, ours, theirs, gain):
        print(f"| {label} | {ours:.3g} | {theirs:.3g} | {gain:.2f} |")

    print("| Figure | gluonx | PyTorch | gluonx's speed over PyTorch's |\n|---|---|---|---|")
    tokens = options.sequences * options.write
    for job, replies in found.items():
        for clock, unit in (("wall", "second"), ("cpu", "CPU second")):
            ours, theirs = (statistics.median(reply[clock] for reply in each[2:]) for each in replies.values())
            if job == "step":
                row(f"Training step, {unit}s", ours, theirs, theirs / ours)
            else:
                row(f"Generated tokens per {unit}", tokens / ours, tokens / theirs, theirs / ours)
        ours, theirs = (each[0]["wall"] for each in replies.values())
        row(f"First {'training step' if job == 'step' else 'generation'}, seconds", ours, theirs, theirs / ours)
    if "generate" in found:
        ours, theirs = (each[0]["result"] for each in found["generate"].values())
        print(f"\nThey wrote {'the same' if ours == theirs else 'different'} tokens.")
    for name, replies in found.get("step", {}).items():
        print(f"Losses in {name}:", *(f"{reply['result']:.4f}" for reply in replies))


def main():
    jobs = ["generate", "step"]  # in this order, so that both generate with the published weights
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="openai-community/gpt2")
    parser.add_argument("--only", choices=jobs)
    parser.add_argument("--batch-size", type=int, default=4, help="rows of a training batch")
    parser.add_argument("--context", type=int, default=128, help="tokens in each row")
    parser.add_argument("--sequences", type=int, default=1, help="how many are generated at once")
    parser.add_argument("--prompt", type=int, default=32, help="tokens that each starts from")
    parser.add_argument("--write", type=int, default=96, help="tokens to generate for each")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--serve", choices=FRAMEWORKS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(options)
    else:
        report(measure([options.only] if options.only else jobs, options.rounds), options)


if __name__ == "__main__":
    main()
