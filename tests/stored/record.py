"""Have a release store its files: ``python -m tests.stored.record COMMIT``, once for each commit that changes a format.

The files go into a folder named after the commit, with the numbers that the release itself went on to.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

HERE = Path(__file__).parent


def store(folder):
    from programs import PROGRAMS

    folder.mkdir()
    ends = {name: [float(f"{number:.8g}") for number in program(folder, True)] for name, program in PROGRAMS.items()}
    (folder / "continued.json").write_text(json.dumps(ends) + "\n")


def record(commit):
    archive = subprocess.run(
        ["git", "archive", commit, "gluonx"], cwd=HERE.parents[1], stdout=subprocess.PIPE, check=True
    )
    with tempfile.TemporaryDirectory() as release, tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(release, filter="data")
        variables = os.environ | {"PYTHONPATH": release, "JAX_NUM_CPU_DEVICES": "2", "JAX_PLATFORMS": "cpu"}
        subprocess.run([sys.executable, __file__, "--here", commit], cwd=HERE, env=variables, check=True)


if __name__ == "__main__":
    if sys.argv[1] == "--here":
        store(Path(sys.argv[2]))
    else:
        record(sys.argv[1])
