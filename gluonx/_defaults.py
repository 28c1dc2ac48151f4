"""Telling a default from the same number given by the user."""


class Default(float):
    """A number in a signature, which yields to one that the user has given elsewhere."""
