PYTHON ?= python3
VENV ?= .venv
# MXNet 1.9.1 needs NumPy 1.23, which has wheels up to Python 3.11.
MXNET_PYTHON ?= python3.11
MXNET_VENV ?= .venv-mxnet
GPU_VENV ?= .venv-gpu
# The docs' figures are this version's. With no device, 0.12.1 refuses to compile cuDNN's attention.
GPU_JAX ?= 0.10.2
# GluonTS needs an older NumPy than the main venv has.
TOOLKITS_VENV ?= .venv-toolkits
LOWEST_VENV ?= .venv-lowest
LOWEST_TESTS = tests/test_requirements.py tests/nd/test_ndarray.py tests/contrib/test_flax.py \
	tests/trainer/test_optax.py tests/image tests/test_recordio.py tests/formats/test_other_formats.py \
	tests/contrib/estimator/test_logs.py tests/test_visualization.py tests/formats/test_download.py \
	tests/model_zoo/test_timm.py::test_the_hub_its_cache_and_its_failures \
	tests/block/test_stablehlo.py::test_inputs_are_given_in_plain_containers \
	tests/onnx/test_export_model.py tests/onnx/test_export.py::test_a_model_over_the_limit_has_its_weights_beside_it \
	tests/test_examples.py::test_the_demo_learns_the_digits_and_reloads

.PHONY: bench bench-memory book demo differential docs gpu-compile test lowest lint onnx parity zoo interop wheel-check

demo: $(VENV)/.examples
	$(VENV)/bin/python examples/train_classifier.py $(ARGS)

test: $(VENV)/.test
	$(VENV)/bin/python -m pytest -n 2 --dist worksteal $(ARGS)

# Quick tests of each dependency, and the site's build, on the oldest versions that pyproject.toml allows.
lowest: $(LOWEST_VENV)/.installed
	$(LOWEST_VENV)/bin/python -m pytest -n 2 --dist worksteal $(LOWEST_TESTS) $(ARGS)
	$(LOWEST_VENV)/bin/sphinx-build --fresh-env --quiet --fail-on-warning docs $(LOWEST_VENV)/site

lint: $(VENV)/.lint
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

docs: $(VENV)/.docs
	$(VENV)/bin/sphinx-build --fresh-env --quiet --fail-on-warning docs build/site

# Record MXNet's values again, then compare with them and with MXNet itself. With XLA_FLAGS set, the code is optimized.
parity: $(VENV)/.test $(MXNET_VENV)/.installed
	$(MXNET_VENV)/bin/python -m tests.parity.record
	$(MXNET_VENV)/bin/python -m tests.parity.graphs
	$(MXNET_VENV)/bin/python -m tests.parity.numpy_graphs
	$(MXNET_VENV)/bin/python -m tests.formats.record
	MXNET_MKLDNN_ENABLED=0 $(MXNET_VENV)/bin/python -m tests.parity.modules
	$(MXNET_VENV)/bin/python -m scripts.record_mxnet_names
	$(MXNET_VENV)/bin/python -m scripts.record_mxnet_operators
	$(MXNET_VENV)/bin/python -m scripts.record_mxnet_stars
	$(MXNET_VENV)/bin/python -m tests.sparse.scenes
	XLA_FLAGS="$(XLA_FLAGS)" GLUONX_ALL_OPERATORS=1 GLUONX_MXNET_PYTHON=$(abspath $(MXNET_VENV))/bin/python $(VENV)/bin/python -m pytest -n 2 tests/parity

# Export every network of the model zoo and every operator's parity cases, and compare with onnxruntime's results.
onnx: $(VENV)/.test
	GLUONX_ALL_EXPORTS=1 $(VENV)/bin/python -m pytest -n 2 tests/onnx $(ARGS)

# Train random networks by every compiled route, and compare with the imperative runs. It takes hours on two cores.
differential: $(VENV)/.test
	$(VENV)/bin/python -m tests.differential.routes $(ARGS)

# Compare the models of GluonCV, gluoncv2, GluonTS and GluonNLP with MXNet's. It takes an hour, and resumes from .zoo/.
zoo: book $(VENV)/.zoo $(MXNET_VENV)/.toolkits $(TOOLKITS_VENV)/.installed
	$(VENV)/bin/python -m scripts.zoo --mxnet $(abspath $(MXNET_VENV))/bin/python \
		--toolkits $(abspath $(TOOLKITS_VENV))/bin/python $(ARGS)

# Compare the models and loops of Dive into Deep Learning's library with MXNet's. BOOK_ARGS picks cases.
book: $(VENV)/.d2l $(MXNET_VENV)/.d2l
	$(VENV)/bin/python -m scripts.book --mxnet $(abspath $(MXNET_VENV))/bin/python $(BOOK_ARGS)

# Compile for H100s, which need not be present. Nothing runs on them.
gpu-compile: export JAX_PLATFORMS = cpu
gpu-compile: export JAX_SKIP_CUDA_CONSTRAINTS_CHECK = 1
gpu-compile: export TF_CPP_MIN_LOG_LEVEL = 2
gpu-compile: $(GPU_VENV)/.installed
	XLA_FLAGS="$(XLA_FLAGS)" $(GPU_VENV)/bin/python -m pytest tests/gpu $(ARGS)
	$(GPU_VENV)/bin/python -m benchmarks.big_models

bench: $(VENV)/.examples $(VENV)/.interop $(MXNET_VENV)/.installed
	$(VENV)/bin/python -m benchmarks.speed --mxnet-python $(MXNET_VENV)/bin/python $(ARGS)
	$(VENV)/bin/python -m benchmarks.whole_runs --mxnet-python $(MXNET_VENV)/bin/python
	$(VENV)/bin/python -m benchmarks.overhead
	$(VENV)/bin/python -m benchmarks.contexts
	$(VENV)/bin/python -m benchmarks.symbols speed
	$(VENV)/bin/python -m benchmarks.gpt2

bench-memory: $(VENV)/.examples $(VENV)/.hub
	$(VENV)/bin/python -m benchmarks.memory $(ARGS)
	$(VENV)/bin/python -m benchmarks.symbols memory
	$(VENV)/bin/python -m benchmarks.files
	$(VENV)/bin/python -m benchmarks.ownership

interop: $(VENV)/.test $(VENV)/.interop
	$(VENV)/bin/python -m pytest tests/compat
	GLUONX_LARGE_DOWNLOADS=1 $(VENV)/bin/python -m pytest tests/test_gpt2_example.py

wheel-check: $(VENV)/.examples
	bash scripts/check_install.sh $(abspath $(VENV))/bin/python

$(VENV)/bin/python:
	$(PYTHON) -m venv $(VENV)

# One marker file for each extra of pyproject.toml.
$(VENV)/.%: pyproject.toml | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable ".[$*]"
	touch $@

$(LOWEST_VENV)/.installed: pyproject.toml scripts/lowest_versions.py
	$(PYTHON) -m venv $(LOWEST_VENV)
	$(PYTHON) scripts/lowest_versions.py > $(LOWEST_VENV)/pins.txt
	$(LOWEST_VENV)/bin/python -m pip install --quiet --constraint $(LOWEST_VENV)/pins.txt --editable ".[test,docs]"
	touch $@

# JAX's CUDA plugin at jaxlib's version, and NVIDIA's compiler without its libraries.
$(GPU_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(GPU_VENV)
	$(GPU_VENV)/bin/python -m pip install --quiet --editable . pytest pytest-timeout nvidia-cuda-nvcc-cu12 \
		jax==$(GPU_JAX) jaxlib==$(GPU_JAX) jax-cuda12-plugin==$(GPU_JAX)
	touch $@

$(MXNET_VENV)/.installed:
	$(MXNET_PYTHON) -m venv $(MXNET_VENV)
	$(MXNET_VENV)/bin/python -m pip install --quiet mxnet==1.9.1 numpy==1.23.5 pillow
	touch $@

# d2l pins Jupyter and an old NumPy, so it comes without its requirements.
$(VENV)/.d2l: $(VENV)/.examples
	$(VENV)/bin/python -m pip install --quiet pandas matplotlib matplotlib-inline ipython requests pillow
	$(VENV)/bin/python -m pip install --quiet --no-deps d2l==1.0.3
	touch $@

$(MXNET_VENV)/.d2l: $(MXNET_VENV)/.installed
	$(MXNET_VENV)/bin/python -m pip install --quiet numpy==1.23.5 pandas==2.0.3 matplotlib==3.7.2 "ipython<8.24"
	$(MXNET_VENV)/bin/python -m pip install --quiet --no-deps d2l==1.0.3
	touch $@

$(MXNET_VENV)/.zoo: $(MXNET_VENV)/.installed
	$(MXNET_VENV)/bin/python -m pip install --quiet numpy==1.23.5 "pillow<10" gluoncv==0.10.5 gluoncv2==0.0.64
	touch $@

$(MXNET_VENV)/.toolkits: $(MXNET_VENV)/.zoo
	$(MXNET_VENV)/bin/python -m pip install --quiet numpy==1.23.5 gluonts==0.16.2 pandas==2.2.3 "scipy<1.14" packaging
	$(MXNET_VENV)/bin/python -m pip install --quiet --no-deps gluonnlp==0.10.0
	touch $@

$(TOOLKITS_VENV)/.installed: pyproject.toml
	$(PYTHON) -m venv $(TOOLKITS_VENV)
	$(TOOLKITS_VENV)/bin/python -m pip install --quiet --editable . numpy==2.1.3 gluonts==0.16.2 pandas==2.2.3 packaging \
		requests setuptools
	$(TOOLKITS_VENV)/bin/python -m pip install --quiet --no-deps gluonnlp==0.10.0
	touch $@
