"""Looking at the programs that really run."""

import contextlib
import tempfile
from pathlib import Path

import jax
import pytest
from jax.extend import core

from gluonx._compiler._cpu._onednn import library

needs_onednn = pytest.mark.skipif(library() is None, reason="oneDNN is absent or turned off.")


def equations(jaxpr, *names):
    """The equations of these primitives, also in nested jaxprs."""
    found = []
    for eqn in jaxpr.eqns:
        if eqn.primitive.name in names:
            found.append(eqn)
        for inner in core.jaxprs_in_params(eqn.params):
            found += equations(inner, *names)
    return found


@contextlib.contextmanager
def compilations():
    """Gives a list that, after the block, holds the StableHLO of each program that JAX compiled in it."""
    modules, before = [], jax.config.values["jax_dump_ir_to"]
    with tempfile.TemporaryDirectory() as folder:
        jax.config.update("jax_dump_ir_to", folder)
        try:
            yield modules
        finally:
            jax.config.update("jax_dump_ir_to", before)
        modules += [path.read_text() for path in sorted(Path(folder).glob("*_compile.mlir"))]
