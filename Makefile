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

.PHONY: firmware demo test coverage lint programs bench faults

demo: .venv/has-demo
	$(BIN)/heartlatch demo

test: lint programs
	$(BIN)/pytest -n 2 tests/access --cov heartlatch/access --cov-fail-under 100
	$(BIN)/pytest -n 4 --ignore tests/access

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
	$(BIN)/python -m benchmarks.budgets
	$(BIN)/python -m benchmarks.capacity
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.console
	$(BIN)/python -m benchmarks.scenarios

faults: PROGRAMS += faketime:faketime
faults: .venv/has-dev programs
	$(BIN)/python -m benchmarks.faults

firmware: programs
	$(MAKE) -C firmware

.venv/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	touch $@
