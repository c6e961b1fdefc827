PYTHON ?= python3
BIN := .venv/bin
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin

# Each program or file that the tests need, and the Debian package that has it.
PROGRAMS := mosquitto:mosquitto systemd-analyze:systemd openssl:openssl chromium:chromium git:git /usr/lib/postgresql/*/bin/initdb:postgresql
PROGRAMS += avr-gcc:gcc-avr gcc:gcc /usr/lib/avr/include/avr/io.h:avr-libc \
	/usr/share/arduino/hardware/arduino/avr/cores:arduino-core-avr /usr/include/simavr:libsimavr-dev
MISSING = $(foreach p,$(PROGRAMS),$(shell PATH="$(PATH)" command -v $(firstword $(subst :, ,$p)) >/dev/null \
	|| test -e /$(firstword $(subst :, ,$p)) || echo $(lastword $(subst :, ,$p))))

.PHONY: firmware demo test pytest coverage lint programs bench faults

demo: .venv/has-demo
	$(BIN)/heartlatch demo

# Two jobs at a time, so that Debian's packages arrive beside Python's, and the linters run beside the tests.
test:
	$(MAKE) --jobs 2 --no-print-directory .venv/has-dev programs
	$(MAKE) --jobs 2 --no-print-directory pytest lint

# The tests start the command hundreds of times, so it is compiled first, even where Python is told not to.
# They run side by side, so each gets one thread for its arithmetic.
pytest: export OMP_NUM_THREADS = 1
pytest: .venv/has-dev programs
	$(BIN)/python -m compileall -q heartlatch rig
	$(BIN)/pytest -n 4 --ignore tests/access
	$(BIN)/pytest -n 2 tests/access --cov heartlatch/access --cov-fail-under 100

coverage: .venv/has-dev programs
	$(BIN)/pytest -n 4 --cov heartlatch

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

programs:
	$(if $(strip $(MISSING)),$(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qy --no-install-recommends $(MISSING))

bench: .venv/has-dev .venv/has-research programs
	$(BIN)/python -m compileall -q heartlatch
	$(BIN)/python -m benchmarks.budgets
	$(BIN)/python -m benchmarks.capacity
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.console
	$(BIN)/python -m benchmarks.scenarios
	$(BIN)/python -m benchmarks.building

faults: PROGRAMS += faketime:faketime
faults: .venv/has-dev programs
	$(BIN)/python -m benchmarks.faults

firmware: programs
	$(MAKE) -C firmware

.venv/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
