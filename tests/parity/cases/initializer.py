import numpy as np

from ..harness import Case, normal


def filling(title, build, name, shape, plain=False):
    def run(mx, hybridize):
        array = mx.nd.array(normal(*shape))
        build(mx.init)(name if plain else mx.init.InitDesc(name), array)
        return {"values": array.asnumpy()}

    return Case(title, run, modes=(False,))


def spread(name, *arguments):
    """The second and fourth moments of 90,000 draws, which tell both the scale and the distribution."""

    def run(mx, hybridize):
        mx.random.seed(0)
        np.random.seed(0)
        array = mx.nd.zeros((50, 200, 3, 3))
        getattr(mx.init, name)(*arguments)(mx.init.InitDesc("a_weight"), array)
        values = array.asnumpy()
        return {"log_moments": np.log([values.std(), np.mean(values**4) ** 0.25]).astype("float64")}

    return Case("-".join(map(str, [name, *arguments])), run, tolerance=3e-3, modes=(False,))


def five(init):
    return init.Constant(5)


def mixed(init):
    return init.Mixed(["a_", ".*"], [init.One(), init.Constant(2)])


CASES = [
    *(filling(end, five, f"a_{end}", (2,)) for end in ("weight", "bias", "gamma", "beta", "min", "max")),
    *(filling(end, five, f"a_{end}", (2,), plain=True) for end in ("moving_mean", "moving_var", "moving_inv_var")),
    filling("upsampling", five, "upsampling0", (1, 1, 4, 4), plain=True),
    filling("stn_loc_weight", five, "stn_loc_weight", (2,), plain=True),
    filling("stn_loc_bias", five, "stn_loc_bias", (6,), plain=True),
    filling("Constant-row", lambda init: init.Constant([1, 2, 3]), "a_weight", (2, 3)),
    *(filling(f"Bilinear-{h}x{w}", lambda i: i.Bilinear(), "a_weight", (2, 1, h, w)) for h, w in [(3, 3), (3, 6)]),
    filling("LSTMBias", lambda init: init.LSTMBias(2.5), "a_weight", (8,)),
    filling("Mixed-first", mixed, "a_weight", (2,)),
    filling("Mixed-anchored", mixed, "ba_weight", (2,)),
    filling("json", lambda init: init.create('["constant", {"value": 3}]'), "a_weight", (2,)),
    spread("Uniform"),
    spread("Normal"),
    spread("Xavier"),
    spread("Xavier", "gaussian", "in", 2),
    spread("Xavier", "uniform", "out", 2.34),
    spread("MSRAPrelu"),
    spread("MSRAPrelu", "in", 0.0),
    spread("Orthogonal"),
    spread("Orthogonal", 2.0, "normal"),
]
