import pytest

from gluonx.lr_scheduler import CosineScheduler, FactorScheduler, LRScheduler, MultiFactorScheduler, PolyScheduler
from gluonx.optimizer import SGD, Adam


@pytest.mark.parametrize("update", [3, 8, 50])
@pytest.mark.parametrize(
    "build",
    [
        lambda: FactorScheduler(2, 0.5),
        lambda: MultiFactorScheduler((2, 6), 0.5),
        lambda: PolyScheduler(10, final_lr=0.001, warmup_steps=4),
        lambda: CosineScheduler(10),
    ],
)
def test_jumping_to_an_update_equals_walking_there(build, update):
    assert build()(update) == list(map(build(), range(update + 1)))[-1]


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: FactorScheduler(0), "at least 1"),
        (lambda: FactorScheduler(1, 2), "factor"),
        (lambda: MultiFactorScheduler([3, 3]), "increase"),
        (lambda: MultiFactorScheduler(3), "FactorScheduler"),
        (lambda: CosineScheduler(0), "max_update"),
        (lambda: LRScheduler(warmup_steps=-1), "negative"),
        (lambda: LRScheduler(warmup_begin_lr=1), "exceed"),
        (lambda: LRScheduler(warmup_mode="cosine"), "warmup_mode"),
        (lambda: LRScheduler().get_warmup_lr(0), "past the warm-up"),
    ],
)
def test_mistakes_are_explained(action, message):
    with pytest.raises(ValueError, match=message):
        action()


@pytest.mark.parametrize(
    "make",
    [
        lambda **o: MultiFactorScheduler([50], **o),
        lambda **o: FactorScheduler(50, **o),
        lambda **o: PolyScheduler(50, **o),
    ],
)
@pytest.mark.parametrize(
    ("kind", "own", "given", "peak"),
    [(SGD, {}, {"learning_rate": 0.4}, 0.4), (Adam, {"base_lr": 0.01}, {}, 0.01), (Adam, {}, {}, 0.001)],
)
def test_warm_up_rises_to_the_rate_that_was_given(make, kind, own, given, peak):
    schedule = make(warmup_steps=4, **own)
    kind(lr_scheduler=schedule, **given)
    assert [schedule(update) / peak for update in range(1, 5)] == pytest.approx([0.25, 0.5, 0.75, 1])


def test_a_warm_up_that_would_fall_is_refused():
    with pytest.raises(ValueError, match="warmup_begin_lr"):
        SGD(learning_rate=0.001, lr_scheduler=FactorScheduler(9, warmup_steps=4, warmup_begin_lr=0.005))
