import numpy as np

from ..harness import Case


def schedule(name, *arguments, edit=None, **options):
    def run(mx, hybridize):
        scheduler = getattr(mx.lr_scheduler, name)(*arguments, **options)
        rates = [scheduler(update) for update in range(6)]
        if edit:
            scheduler.base_lr = edit
        rates += [scheduler(update) for update in (6, 6, 7, 10, 11, 12, 20)]
        attributes = {key: np.array([value], float) for key, value in vars(scheduler).items() if key != "warmup_mode"}
        return {"rates": np.array(rates, float), **attributes}

    title = "-".join([name, *(f"{key}={value}" for key, value in {**options, "edit": edit}.items() if value)])
    return Case(title, run, tolerance=1e-12, modes=(False,))


KINDS = {"FactorScheduler": (2, 0.5), "MultiFactorScheduler": ([2, 7, 9], 0.1), "PolyScheduler": (11,)}
KINDS["CosineScheduler"] = (11,)
WARMUP = {"base_lr": 1.0, "warmup_steps": 4, "warmup_begin_lr": 0.2}

CASES = [
    *(
        schedule(name, *arguments, **options)
        for name, arguments in KINDS.items()
        for options in ({}, WARMUP, {**WARMUP, "warmup_mode": "constant"}, {"edit": 3.0})
    ),
    schedule("FactorScheduler", 1, 0.5, stop_factor_lr=0.001),
    schedule("PolyScheduler", 11, base_lr=1.0, pwr=0.5, final_lr=0.1),
    schedule("CosineScheduler", 11, base_lr=1.0, final_lr=0.1),
]
