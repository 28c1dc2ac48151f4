"""Operators: pure functions on ``jax.Array`` with MXNet's meaning. They are private: call them through ``nd``."""

import importlib
import pkgutil

# Importing a family declares its operators.
for _family in pkgutil.iter_modules(__path__):
    importlib.import_module(f"{__name__}.{_family.name}")
