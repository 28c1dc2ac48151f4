import numpy as np

from ..harness import expression, normal, op, uniform

ANYWHERE = """negative abs sign square relu reciprocal cbrt rcbrt exp expm1 sin cos tan arctan sinh cosh tanh arcsinh
degrees radians erf gamma gammaln sigmoid softsign hard_sigmoid identity"""
WITHIN_0_AND_1 = "sqrt rsqrt log log2 log10 log1p arcsin arccos arctanh erfinv"
ROUNDING = "round rint ceil floor trunc fix"

HALVES = np.array([-2.5, -1.5, -0.7, -0.5, 0, 0.49999997, 0.5, 1.5, 2.5, 2.7], "float32")
SPECIAL = np.array([1, np.nan, np.inf, -np.inf, 0], "float32")
STEPS = np.array([-1, 0, 1, 2], "float32")
SIGNED = np.array([-3, 0, 4, 8], "int32")

CASES = [
    *(op(name, np.array([-1.3, -0.4, 0.6, 2.2], "float32")) for name in ANYWHERE.split()),
    *(op(name, uniform(3)) for name in WITHIN_0_AND_1.split()),
    *(op(name, HALVES) for name in ROUNDING.split()),
    *(op(name, STEPS, label="kink") for name in ["abs", "relu", "sign", "softsign", "logical_not"]),
    *(op(name, SIGNED, label="int32") for name in ["abs", "relu", "sign", "square", "exp", "round", "logical_not"]),
    *(op(name, uniform(3, dtype="float64"), label="float64", tolerance=1e-13) for name in ["exp", "sqrt", "sigmoid"]),
    *(op(f"contrib.{name}", SPECIAL, grad=False) for name in ["isfinite", "isinf", "isnan"]),
    expression("floor-of-log2", lambda F, x: F.floor(F.log2(x)), 2 ** np.arange(-15, 16, dtype="float32"), grad=False),
    op("sign", SPECIAL, label="nan"),
    op("sqrt", np.abs(SIGNED), label="int32"),
    op("tanh", normal(3, dtype="float16"), label="float16", tolerance=2e-3),
    op("arccosh", uniform(3, low=1.5, high=3)),
    op("hard_sigmoid", STEPS * 2, alpha=0.25, beta=0.5),
    op("clip", STEPS, a_min=0, a_max=1),
    op("clip", STEPS, a_min=1.5, a_max=0.5),
    op("clip", SIGNED, a_min=0.5, a_max=4.5),
    op("clip", np.array([0, 200], "uint8"), a_min=-1, a_max=300),
    op("smooth_l1", HALVES),
    op("smooth_l1", np.array([0.25, -0.25, 0.1, -1], "float32"), scalar=2),
    op("contrib.div_sqrt_dim", normal(2, 3)),
    *(op("cast", normal(3), dtype=dtype, tolerance=1e-3) for dtype in ["float16", "float64"]),
    *(
        op("cast", np.array([-1.7, 0, 200.5, 300], "float32"), dtype=dtype, grad=False)
        for dtype in ["int32", "int64", "uint8", "int8", "bool"]
    ),
    op("Cast", SIGNED, dtype="float32"),
    op("amp_cast", normal(3), dtype="float16", tolerance=1e-3),
    op("amp_cast", SIGNED, label="int32", dtype="float16"),
    op("amp_multicast", normal(2, dtype="float16"), normal(3), num_outputs=2, tolerance=1e-3),
    op("amp_multicast", normal(2, dtype="float16"), normal(3), num_outputs=2, cast_narrow=True, tolerance=1e-3),
    op("stop_gradient", normal(3)),
    expression("BlockGrad-in-product", lambda F, x: F.BlockGrad(x) * x, normal(3)),
    op("make_loss", normal(3)),
    op("MakeLoss", normal(3, 2), grad_scale=2, normalization="batch"),
    op("MakeLoss", STEPS, valid_thresh=0.5, normalization="valid"),
]
