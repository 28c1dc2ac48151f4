import json

import pytest

from gluonx import autograd, nd, nn, profiler


@pytest.fixture
def trace(tmp_path):
    profiler.set_config(filename=tmp_path / "trace.json", profile_all=True, aggregate_stats=True)
    yield lambda: json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    profiler.dump()
    profiler.dumps(reset=True)
    profiler.set_config()


def test_it_counts_what_runs_while_it_is_on(trace):
    block, x = nn.HybridLambda(lambda F, x: F.tanh(x), prefix="block"), nd.ones(3)
    block.hybridize()
    x.attach_grad()
    domain = profiler.Domain("mine")
    task, counter = domain.new_task("work"), domain.new_counter("items")
    profiler.set_state("run")
    task.start()
    with autograd.record():
        y = block(nd.sqrt(nd.sqrt(x)))
    y.backward()
    task.stop()
    counter += 3000
    counter -= 1000
    domain.new_marker("here").mark()
    profiler.pause()
    nd.exp(x)
    profiler.resume()
    nd.log(x)
    profiler.set_state("stop")
    nd.log(x)
    found = json.loads(profiler.dumps(format="json", sort_by="count"))
    counts = {name: row["Count"] for name, row in found["Time"]["operator"].items()}
    assert [counts.get(name) for name in ("sqrt", "_backward_sqrt", "exp", "log", "tanh")] == [2, 2, None, 1, None]
    assert list(counts.values()) == [2, 2, 1, 1, 1]  # the block, forward and backward, is the other two
    assert found["Time"]["mine"]["work"]["Total"] >= found["Time"]["operator"]["sqrt"]["Total"] > 0
    assert found["Memory"]["mine"]["items"] == {"Count": 2, "Min": 2, "Max": 3, "Avg": 2.5}
    assert ["sqrt", "2"] in [line.split()[:2] for line in profiler.dumps(reset=True).splitlines()]
    assert "sqrt" not in profiler.dumps()
    profiler.dump()
    assert {"sqrt", "work", "items", "here"} <= {event["name"] for event in trace()}
    [work] = (event for event in trace() if event["name"] == "work")
    assert any(0 < event["ts"] - work["ts"] < work["dur"] for event in trace() if event["cat"] == "XLA")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: profiler.set_config(profile_gpu=True), "no option 'profile_gpu'"),
        (lambda: profiler.set_state("run", "server"), "no servers"),
        (lambda: profiler.set_state("go"), "'run' or 'stop'"),
        (lambda: profiler.Event("x").stop(), "start"),
    ],
)
def test_misuse_is_refused(call, message):
    with pytest.raises(ValueError, match=message):
        call()
