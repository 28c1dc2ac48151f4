import operator

import numpy as np

from ..harness import expression, integers, normal, op, uniform

COMPARISONS = ["equal", "not_equal", "greater", "greater_equal", "lesser", "lesser_equal"]
LOGIC = ["logical_and", "logical_or", "logical_xor"]
BASIC = ["add", "subtract", "multiply", "divide", "modulo", "power", "maximum", "minimum"]
WITH_SCALAR = ["plus", "minus", "rminus", "mul", "div", "rdiv", "mod", "rmod", "power", "rpower", "hypot"]
PYTHON = [operator.add, operator.sub, operator.mul, operator.truediv, operator.mod, operator.pow, operator.ge]

SIGNED = np.array([7, -7, 2, -1, 1], "int32")
DIVISORS = np.array([2, 2, -3, -3, 4], "int32")
STEPS = np.array([-1, 0, 1, 2], "float32")
BYTES = np.array([200, 100, 3], "uint8")


def with_number(function, data, number, reflected=False, **options):
    name = f"{function.__name__}-{data.dtype}-{'left' if reflected else 'right'}={number}"
    return expression(name, lambda F, x: function(number, x) if reflected else function(x, number), data, **options)


CASES = [
    *(op(name, uniform(2, 1), uniform(3)) for name in [*BASIC, "broadcast_power", "broadcast_hypot"]),
    *(
        op(name, uniform(2, dtype="float64"), uniform(1, dtype="float64"), label="float64", tolerance=1e-13)
        for name in BASIC
    ),
    *(op(name, SIGNED, DIVISORS, label="int32") for name in [*BASIC, "greater", "logical_xor"]),
    *(op(name, integers(3, 1, high=3), integers(4, low=-1, high=2)) for name in COMPARISONS + LOGIC),
    *(op(f"elemwise_{name}", normal(3), uniform(3)) for name in ["add", "sub", "mul", "div"]),
    *(op(f"_internal._{name}_scalar", uniform(3), scalar=1.5) for name in WITH_SCALAR),
    *(op(f"_internal._{name}_scalar", STEPS, scalar=1.0) for name in ["maximum", "minimum", *COMPARISONS, *LOGIC]),
    *(with_number(function, uniform(3), 1.5, reflected) for function in PYTHON for reflected in (False, True)),
    *(with_number(function, SIGNED, 2.5, reflected) for function in PYTHON for reflected in (False, True)),
    with_number(operator.add, BYTES, 300),
    with_number(operator.mul, BYTES, -1.0),
    with_number(operator.mul, uniform(3, dtype="float16"), 0.3, tolerance=1e-3),
    with_number(operator.mul, uniform(3, dtype="float64"), 0.1, tolerance=1e-15),
    with_number(operator.add, np.array([2**40 + 1], "int64"), 2**41),
    with_number(operator.mod, STEPS, 0),
    with_number(operator.pow, STEPS, 2),
    with_number(operator.pow, STEPS, 3),
    op("modulo", np.array([5.5, -5.5, 5.5, 4], "float32"), np.array([2, 2, -2, 2], "float32"), label="signs"),
    op("modulo", SIGNED, np.zeros(1, "int32"), label="by-zero"),
    op("maximum", STEPS, np.ones(4, "float32"), label="tie"),
    op("minimum", STEPS, np.ones(4, "float32"), label="tie"),
    op("maximum", np.array([np.nan, 1], "float32"), np.array([1, np.nan], "float32"), label="nan", grad=False),
    expression("maximum-number-first", lambda F, x: F.maximum(0, x), STEPS),
    expression("minimum-number-first", lambda F, x: F.minimum(0, x), STEPS),
    expression("floor-of-quotient", lambda F, x: F.floor(x / 41), 41 * np.arange(5, dtype="float32")),
    op("add_n", normal(2), normal(2, seed=1), normal(2, seed=2)),
    op("ElementWiseSum", normal(2)),
    op("_internal._plus", normal(2), uniform(2)),
]
