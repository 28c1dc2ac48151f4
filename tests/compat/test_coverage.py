import functools
from pathlib import Path

import gluonx
from scripts import write_coverage
from tests.compat.signatures import arguments_of


def test_the_table_of_names_is_true():
    assert write_coverage.TARGET.read_text() == write_coverage.page(), "run python -m scripts.write_coverage"


def differences():
    """Where a call that MXNet accepts would mean something else here. Further optional arguments are allowed."""
    for line in Path(__file__).with_name("gluon_signatures.txt").read_text().splitlines():
        path, *theirs = line.split()
        function = functools.reduce(lambda home, name: getattr(home, name, None), path.split("."), gluonx)
        if function is None or path.endswith("forward"):
            continue
        ours = arguments_of(function)
        named = [word for word in theirs if word[0] != "*"]
        takes_rest = "**kwargs" not in theirs or any(word.startswith("**") or "prefix=" in word for word in ours)
        if ours[: len(named)] != named or not takes_rest:
            yield f"{path}: {' '.join(ours)} != {' '.join(theirs)}"


def test_signatures_and_defaults_are_gluons():
    assert list(differences()) == []
