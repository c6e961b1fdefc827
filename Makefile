PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
AXE := build/axe/node_modules/axe-core/axe.min.js
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
export PATH := $(CURDIR)/$(BIN):$(PATH):/usr/sbin

# Each program or file that the tests need, and the Debian package that has it.
PROGRAMS := mosquitto:mosquitto systemd-analyze:systemd openssl:openssl chromium-headless-shell:chromium-headless-shell git:git npm:npm /usr/lib/postgresql/*/bin/initdb:postgresql
PROGRAMS += avr-gcc:gcc-avr gcc:gcc /usr/lib/avr/include/avr/io.h:avr-libc \
	/usr/share/arduino/hardware/arduino/avr/cores:arduino-core-avr /usr/include/simavr:libsimavr-dev
MISSING = $(foreach p,$(PROGRAMS),$(shell PATH="$(PATH)" command -v $(firstword $(subst :, ,$p)) >/dev/null \
	|| test -e /$(firstword $(subst :, ,$p)) || echo $(lastword $(subst :, ,$p))))

.PHONY: firmware demo test pytest coverage lint programs bench faults deb interop newest-python

demo: $(VENV)/has-demo
	$(BIN)/heartlatch demo

# Two jobs at a time, so that Debian's packages arrive beside Python's, and the linters run beside the tests.
test:
	$(MAKE) --jobs 2 --no-print-directory $(VENV)/has-dev $(AXE)
	$(MAKE) --jobs 2 --no-print-directory pytest lint

# The tests start the command hundreds of times, so it is compiled first, even where Python is told not to.
# They run side by side, so each gets one thread for its arithmetic.
pytest: export OMP_NUM_THREADS = 1
pytest: $(VENV)/has-dev programs $(AXE)
	$(BIN)/python -m compileall -q heartlatch rig
	$(BIN)/pytest -n 4 --dist worksteal --ignore tests/access
	$(BIN)/pytest -n 2 tests/access --cov heartlatch/access --cov-fail-under 100

coverage: $(VENV)/has-dev programs $(AXE)
	$(BIN)/pytest -n 4 --cov heartlatch

lint: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

programs:
	$(if $(strip $(MISSING)),$(SUDO) apt-get update -q && $(SUDO) env DEBIAN_FRONTEND=noninteractive \
		apt-get install -qy --no-install-recommends $(MISSING))

# The browser tests load this accessibility checker into the console's pages.
$(AXE): | programs
	npm install --silent --no-save --ignore-scripts --prefix build/axe axe-core@4

bench: PROGRAMS += chromium:chromium
bench: $(VENV)/has-dev $(VENV)/has-research programs
	$(BIN)/python -m compileall -q heartlatch
	$(BIN)/python -m benchmarks.budgets
	$(BIN)/python -m benchmarks.capacity
	$(BIN)/python -m benchmarks.commands
	$(BIN)/python -m benchmarks.console
	$(BIN)/python -m benchmarks.hosts
	$(BIN)/python -m benchmarks.scenarios
	$(BIN)/python -m benchmarks.building

faults: PROGRAMS += faketime:faketime
faults: $(VENV)/has-dev programs
	$(BIN)/python -m benchmarks.faults

firmware: programs
	$(MAKE) -C firmware

deb:
	packaging/build-deb

# What needs big or unusual programs, which are kept in build/interop. The package's tests need root.
INTEROP := build/interop
CONDA := micromamba create --quiet --yes --override-channels --channel conda-forge
DEBIAN ?= bookworm
NEWEST_PYTHON ?= 3.15

interop: PROGRAMS += debootstrap:debootstrap systemd-nspawn:systemd-container nsenter:util-linux
interop: $(VENV)/has-dev programs deb $(INTEROP)/micropython/made $(INTEROP)/home-assistant/made $(INTEROP)/$(DEBIAN).made
	$(SUDO) env PATH="$(PATH):$(CURDIR)/$(INTEROP)/micropython/bin" DEBIAN=$(DEBIAN) OMP_NUM_THREADS=1 \
		PYTHONDONTWRITEBYTECODE=1 $(BIN)/pytest -p no:cacheprovider interop
	$(MAKE) --no-print-directory newest-python

newest-python: $(INTEROP)/python-$(NEWEST_PYTHON)/made
	$(MAKE) --no-print-directory pytest VENV=$(INTEROP)/venv-$(NEWEST_PYTHON) PYTHON=$(<D)/bin/python

$(INTEROP)/python-%/made:
	$(CONDA) --prefix $(CURDIR)/$(@D) python=$*
	touch $@

$(INTEROP)/micropython/made:
	$(CONDA) --prefix $(CURDIR)/$(@D) micropython
	touch $@

# Home Assistant pins its libraries, so it has an environment of its own.
$(INTEROP)/home-assistant/made:
	$(CONDA) --prefix $(CURDIR)/$(@D) python=3.14 pip
	$(@D)/bin/python -m pip install --quiet --no-compile homeassistant
	$(@D)/bin/python -m pip install --quiet --no-compile $$($(@D)/bin/python -I interop/home_assistant.py --requirements)
	touch $@

# A fresh Debian with what the package depends on and recommends. debootstrap starts no service.
$(INTEROP)/$(DEBIAN).made: packaging/debian/control | programs
	$(SUDO) rm -rf --one-file-system $(INTEROP)/$(DEBIAN)
	mkdir -p $(INTEROP)
	$(SUDO) debootstrap --variant=minbase --include=dbus,systemd-sysv,$$(sed -En 's/ \([^)]*\)//; s/^(Depends|Recommends): //p' $< \
		| paste -sd, | tr -d ' ') $(DEBIAN) $(INTEROP)/$(DEBIAN) >$(INTEROP)/$(DEBIAN).log
	touch $@

# pip would compile every file on one core, the libraries' own tests too. A file that does not compile is no failure.
$(VENV)/has-%: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --editable '.[$*]'
	-$(BIN)/python -m compileall -qq -j 0 -x '/site-packages/.*/tests/' $(VENV)/lib
	touch $@
