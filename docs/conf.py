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
# A class shows the methods that it inherits, such as `Sequential.add`, up to the first of these bases. Those have an
# entry of their own or are Python's, and would otherwise be repeated for every subclass.
BASES = "Block HybridBlock RecurrentCell Optimizer Initializer EvalMetric Dataset DataIter NDArray Symbol BaseModule"
PYTHONS = "object tuple list dict str int BaseException OSError AttributeError ImportError Handler"
autodoc_default_options = {"inherited-members": ",".join(f"{BASES} {PYTHONS}".split())}
toc_object_entries_show_parents = "hide"


def skip_repeats(app, what, name, member, skip, options):
    """Other pages have the operators of ``nd``, the methods of ``NDArray`` and the classes of ``block`` again."""
    page = app.env.docname.removeprefix("reference/gluonx.")
    if page in ("symbol", "random") and hasattr(member, "__signature__"):
        return True
    if getattr(member, "__module__", None) == "numpy":  # NumPy's own manual has these.
        return True
    if page == "nd.sparse" and what == "class" and member is getattr(gluonx.nd.NDArray, name, None):
        return True
    return True if page == "nn" and name in gluonx.block.__all__ else None


def public_bases(app, name, cls, options, bases):
    """In place of a private base, which has no entry to link to, name the public classes that it derives from."""
    while private := [base for base in bases if isinstance(base, type) and base.__name__.startswith("_")]:
        at = bases.index(private[0])
        bases[at : at + 1] = [base for base in private[0].__bases__ if base not in bases and base is not object]
    bases[:] = bases or [object]


def setup(app):
    app.connect("autodoc-skip-member", skip_repeats)
    app.connect("autodoc-process-bases", public_bases)
