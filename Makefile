# The interpreter of a new .venv. By default, the version in .python-version is found or installed.
PYTHON ?=
# Fetched if it is missing.
SCFD ?= data/raw/scfd
# What `make bench` times, and its options; see docs/performance.md.
CLIPS ?= data/raw/scfd
BENCH ?=
# DVC runs each stage with the first python on PATH.
export PATH := $(CURDIR)/.venv/bin:$(PATH)

.PHONY: repro test lint bench weights

repro: .venv/installed
	.venv/bin/dvc repro

test: .venv/installed
	.venv/bin/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: .venv/installed
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy

bench: .venv/bench-installed
	.venv/bin/python -m benchmarks.bench "$(CLIPS)" $(BENCH)

# In a study of its own, so that this one's settings and metrics stay as they are.
weights: .venv/installed
	rm -rf build/weights
	.venv/bin/vd init build/weights
	cd build/weights && dvc exp run deploy -S dataset=scfd -S 'models=[motion]' \
		-S runtime.device=cpu -S runtime.precision=fp32 \
		-S "datasets.scfd.path='$(abspath $(SCFD))'" -S "store.path='$(CURDIR)/.store'"
	cp build/weights/data/deploy/model.safetensors vdlib/weights/motion.safetensors

.venv/installed: pyproject.toml .python-version
	sh scripts/create_venv.sh $(PYTHON)
	.venv/bin/python -m pip install -e ".[dev,ray]"
	touch $@

.venv/bench-installed: .venv/installed
	.venv/bin/python -m pip install -e ".[bench]"
	touch $@
