PYTHON ?= python3
CORES ?= 2
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: run test lint test-slurm test-conda install config pin

run: $(INSTALLED)  ## Run the simulated demo into results/
	$(BIN)/python -m snakemake --cores $(CORES)

test: lint  ## Everything that CI checks
	$(BIN)/python -m pytest -n 2 --dist loadfile

lint: $(INSTALLED)
	$(BIN)/python -m ruff check .
	$(BIN)/python -m ruff format --check .
	$(BIN)/python -m mypy
	$(BIN)/lint-imports

test-slurm: $(INSTALLED)  ## Needs root and Debian's slurmctld, slurmd, slurm-client, munge and iproute2
	$(BIN)/python -m pytest -m slurm tests/workflow

test-conda: $(INSTALLED)  ## Needs conda on the PATH
	$(BIN)/python -m pytest -m conda tests/workflow

config: $(INSTALLED)  ## Rewrite config/, and the table of parameters in docs/model.md
	$(BIN)/python -m finpath.commands.config_directory
	$(BIN)/python -m finpath.model.parameter_table

pin: $(INSTALLED)  ## Rewrite envs/requirements.txt from pyproject.toml
	$(BIN)/python -m uv pip compile pyproject.toml --extra dev --universal --python-version 3.15 --upgrade \
		--no-header --no-annotate -o envs/requirements.txt

install: $(INSTALLED)

# Packages are byte-compiled now, or every job would compile them again wherever Python may not write its cache.
$(INSTALLED): pyproject.toml envs/requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "finpath needs Python 3.15 or later: make PYTHON=...")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m uv --version 2>/dev/null || $(BIN)/python -m pip install --quiet uv
	$(BIN)/python -m uv pip install --quiet --python $(BIN)/python --compile-bytecode -r envs/requirements.txt -e .
	$(BIN)/python -m compileall -q src
	touch $@
