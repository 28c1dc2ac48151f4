import pytest

from gluonx.lr_scheduler import CosineScheduler, FactorScheduler, LRScheduler, MultiFactorScheduler, PolyScheduler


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
