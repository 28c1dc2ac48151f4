"""Sphinx's settings. ``make docs`` builds the site."""

import gluonx

project = "gluonx"
release = gluonx.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
templates_path = ["_templates"]
html_theme = "furo"
html_show_copyright = False
myst_heading_anchors = 3
autodoc_member_order = "bysource"
autodoc_inherit_docstrings = False
toc_object_entries_show_parents = "hide"


def skip_repeats(app, what, name, member, skip, options):
    """``symbol`` and ``random`` have the operators of ``nd`` again, and ``nn`` has the classes of ``block``."""
    page = app.env.docname.removeprefix("reference/gluonx.")
    if page in ("symbol", "random") and hasattr(member, "__signature__"):
        return True
    if getattr(member, "__module__", None) == "numpy":  # NumPy's own manual has these.
        return True
    return True if page == "nn" and name in gluonx.block.__all__ else None


def setup(app):
    app.connect("autodoc-skip-member", skip_repeats)
