# make demo                                  map the sample places, score the map and draw it
# make map POINTS=allCountries.zip           learn a map; only stale stages run again
# make project MODEL=m.npz POINTS=new.csv    apply a model; never trains
# make test | test-lowest | lint | lock | reference | bench | paper | mpse
#
# CONFIG=configs/geonames.toml sets options for every stage. OUT is the folder for the results.

PYTHON ?= python3
VENV ?= .venv
OUT ?= out
POINTS ?= data_samples/places.parquet
CONFIG ?= configs/default.toml
MODEL ?= $(OUT)/model.npz
PROJECTED ?= $(OUT)/projected.parquet

BIN := $(VENV)/bin
MLPMDS := $(BIN)/mlpmds
INSTALLED := $(VENV)/.installed
DEVELOPING := $(VENV)/.developing
LOWEST := $(VENV)/lowest
PINS := constraints.txt
# A file's name as one word, for make and for the shell.
escaped = $(subst $() ,\ ,$(1))
quoted = '$(subst ','\'',$(1))'
OPTIONS = --config $(call quoted,$(CONFIG))

.PHONY: demo map project mpse paper test test-lowest lint lock reference bench install clean always
.DELETE_ON_ERROR:

demo: $(INSTALLED) | $(OUT)
	$(MLPMDS) run data_samples/places.parquet -o $(OUT)/demo.parquet --save-model $(OUT)/demo.npz
	$(MLPMDS) eval $(OUT)/demo.parquet
	$(MLPMDS) plot $(OUT)/demo.parquet --model $(OUT)/demo.npz --color continent -o $(OUT)/demo.png

map: $(OUT)/map.parquet

# Changes only when POINTS or CONFIG names another file, which its date alone would not show.
$(OUT)/inputs.txt: always | $(OUT)
	@printf '%s\n' $(call quoted,$(POINTS)) $(call quoted,$(CONFIG)) > $@.new
	@if cmp -s $@.new $@; then rm $@.new; else mv $@.new $@; fi

$(OUT)/sample.parquet: $(call escaped,$(POINTS)) $(call escaped,$(CONFIG)) $(OUT)/inputs.txt | $(INSTALLED)
	$(MLPMDS) sample $(call quoted,$(POINTS)) $(OPTIONS) -o $@

$(OUT)/embedding.parquet: $(OUT)/sample.parquet
	$(MLPMDS) mds $< $(OPTIONS) -o $@

$(OUT)/model.npz: $(OUT)/embedding.parquet
	$(MLPMDS) train $< $(OPTIONS) -o $@

$(OUT)/map.parquet: $(OUT)/model.npz
	$(MLPMDS) project $(call quoted,$(POINTS)) --model $< $(OPTIONS) -o $@

# The model is not a prerequisite, so that it is never remade.
project: | $(INSTALLED) $(OUT)
	$(MLPMDS) project $(call quoted,$(POINTS)) --model $(call quoted,$(MODEL)) $(OPTIONS) \
		-o $(call quoted,$(PROJECTED))

mpse: $(INSTALLED) | $(OUT)
	$(MLPMDS) mpse data_samples/mpse/knot_views.csv -o $(OUT)/knot.parquet
	$(MLPMDS) eval $(OUT)/knot.parquet --reference data_samples/mpse/knot.csv
	$(MLPMDS) plot $(OUT)/knot.parquet -o $(OUT)/knot.png
	$(MLPMDS) mpse data_samples/mpse/italy_distance.csv data_samples/mpse/italy_profile.csv \
		--projections axes -o $(OUT)/italy.parquet
	$(MLPMDS) plot $(OUT)/italy.parquet -o $(OUT)/italy.png

# On GAZETTEER=FILE, or else on generated rows.
paper: $(INSTALLED)
	$(BIN)/python -m benchmarks.paper $(if $(GAZETTEER),$(call quoted,$(GAZETTEER))) -o $(OUT)/paper

# TESTS=tests/test_api.py runs only those.
test: $(DEVELOPING)
	$(BIN)/python -m pytest -q -n auto $(TESTS)

# The same tests in a second environment, with each dependency at the lowest version stated.
test-lowest:
	mkdir -p $(LOWEST)
	sed -n 's/^ *"\([^"]*\)>=\([^"]*\)",$$/\1==\2/p' pyproject.toml > $(LOWEST)/pins.txt
	$(MAKE) test VENV=$(LOWEST) PINS=$(LOWEST)/pins.txt

lint: $(DEVELOPING)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The versions for development and CI. Those locked already stay, unless UPGRADE=1.
lock: | $(BIN)/python
	$(BIN)/python -m pip install -q uv
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command 'make lock' $(if $(UPGRADE),--upgrade) -o constraints.txt

reference: $(INSTALLED)
	$(BIN)/python -m docs.make_reference > docs/reference.md

# SUITES="learning projecting" measures only those again.
bench: $(INSTALLED)
	$(BIN)/python -m benchmarks $(SUITES)

install: $(INSTALLED)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install -q -c $(PINS) -e .
	$(BIN)/python -m compileall -q mlpmds_cli
	touch $@

$(DEVELOPING): $(INSTALLED)
	$(BIN)/python -m pip install -q -c $(PINS) -e '.[dev]'
	touch $@

$(OUT):
	mkdir -p $@

clean:
	rm -rf out
