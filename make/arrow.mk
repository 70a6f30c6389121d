# examples/arrow, driven by pyarrow and checked against DuckDB. pip fetches both.

BUILD ?= build
ARROW_VENV := build/arrow-venv

.PHONY: test-arrow
test-all: test-arrow

$(BUILD)/libsums.so: examples/arrow/sums.cpp $(wildcard include/*.h* include/corepost/*) $(BUILD)/libcorepost.so
	$(CXX) $(CXX_OPTIONS) $(CXXFLAGS) -shared -fPIC $< -L$(BUILD) -lcorepost -Wl,-rpath,'$$ORIGIN' -o $@

$(ARROW_VENV)/installed:
	python3 -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --only-binary :all: 'pyarrow==27.*' 'duckdb==2.*'
	@touch $@

test-arrow: $(BUILD)/libsums.so $(ARROW_VENV)/installed
	PYTHONPATH=examples/arrow timeout 300 $(ARROW_VENV)/bin/python -B tests/arrow/against_duckdb.py $<
