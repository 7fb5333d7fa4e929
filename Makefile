# Each target first builds .venv if it is missing or out of date.
PYTHON ?= python$(shell cat .python-version)
STUDY ?= params/demo.yml
BIN := .venv/bin
READY := .venv/.installed

.PHONY: report test verify lint lab bench example

report: $(READY)
	$(BIN)/python run_all.py $(STUDY) $(ARGS)

test: $(READY)
	$(BIN)/python -m pytest -n auto --dist worksteal $(ARGS)

verify: $(READY)
	$(BIN)/python -m pytest -n auto --dist worksteal -m slow $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

lab: $(READY)
	$(BIN)/prsbook lab $(STUDY) $(if $(STAGE),--stage $(STAGE)) $(ARGS)

bench: $(READY)
	for script in benchmarks/bench_$(or $(TOPIC),*).py; do $(BIN)/python $$script $(if $(LONG),--long) || exit 1; done

example: $(READY)
	$(BIN)/python run_all.py params/demo.yml --output outputs/demo
	mkdir -p outputs/example
	rm -f outputs/example/*.ipynb
	cp outputs/demo/notebooks/*.ipynb outputs/example/

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@
