import functools
import json

import numpy as np
import pytest

import gluonx

from .harness import RECORDED, cases_of, families


@functools.cache
def recorded(family):
    rows = map(json.loads, (RECORDED / f"{family}.jsonl").read_text().splitlines())
    return {row["case"]: row["results"] for row in rows}


@pytest.mark.parametrize(
    ("family", "case", "hybridize"),
    [
        pytest.param(family, case, mode, id=f"{family}/{case.name}/{'hybridized' if mode else 'imperative'}")
        for family in families()
        for case in cases_of(family)
        for mode in case.modes
    ],
)
def test_matches_mxnet(family, case, hybridize):
    expected = recorded(family)[case.name]
    results = case.run(gluonx, hybridize)
    assert results.keys() == expected.keys()
    for key, want in expected.items():
        got = results[key]
        assert (key, str(got.dtype), list(got.shape)) == (key, want["dtype"], want["shape"])
        values = np.array(want["values"], want["dtype"]).reshape(want["shape"])
        if got.dtype.kind == "f":
            np.testing.assert_allclose(got, values, rtol=case.tolerance, atol=case.tolerance, err_msg=key)
        else:
            np.testing.assert_array_equal(got, values, err_msg=key)
