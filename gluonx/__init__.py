"""Gluon on JAX."""
