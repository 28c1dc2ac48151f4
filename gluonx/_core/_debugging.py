"""JAX's settings that ask for layers to be told apart."""

from __future__ import annotations

import jax


def is_debugging() -> bool:
    """Whether JAX checks every result for NaNs or infinities."""
    return jax.debug_nans.value or jax.debug_infs.value


def names_count() -> bool:
    """Whether code that computes the same for different layers must be compiled for each, to have its own names."""
    return is_debugging() or jax.config.jax_compilation_cache_include_metadata_in_key  # type: ignore[attr-defined]
