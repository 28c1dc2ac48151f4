#!/usr/bin/env bash
# Install gluonx from a built wheel and from this repository's git URL, and train with each outside the checkout.
# The argument is a Python that has the dependencies.
set -euo pipefail
python=$1
root=$(git rev-parse --show-toplevel)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
cp "$root/examples/train_classifier.py" .

"$python" -m pip wheel --quiet --no-deps --wheel-dir wheels "$root"
for source in wheels/*.whl "git+file://$root"; do
  rm -rf site
  "$python" -m pip install --quiet --no-deps --target site "$source"
  test -f site/gluonx/py.typed
  test ! -e site/mxnet
  PYTHONPATH=site "$python" -c "import gluonx, sys; sys.exit('$scratch' not in gluonx.__file__)"
  PYTHONPATH=site "$python" train_classifier.py --epochs 2 2>/dev/null
done
