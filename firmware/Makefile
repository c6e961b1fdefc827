# Builds the sketch for an Uno or a Nano with Debian's toolchain and Arduino core, and a bench to run it on.
BUILD ?= build
ARDUINO ?= /usr/share/arduino/hardware/arduino/avr
CORE := $(ARDUINO)/cores/arduino
PARTS := main.cpp HardwareSerial.cpp HardwareSerial0.cpp Print.cpp wiring.c wiring_analog.c wiring_digital.c hooks.c
FLAGS := -mmcu=atmega328p -DF_CPU=16000000L -Os -ffunction-sections -fdata-sections -Wl,--gc-sections \
	-fno-exceptions -I$(CORE) -I$(ARDUINO)/variants/standard

all: $(BUILD)/ad8232.hex $(BUILD)/bench

$(BUILD)/ad8232.hex: $(BUILD)/ad8232.elf
	avr-objcopy -O ihex -R .eeprom $< $@

$(BUILD)/ad8232.elf: $(BUILD)/ad8232.o
	avr-gcc $(FLAGS) -o $@ $< $(addprefix $(CORE)/,$(PARTS))

$(BUILD)/ad8232.o: ad8232/ad8232.ino | $(BUILD)
	avr-gcc $(FLAGS) -Wall -include Arduino.h -c -o $@ -x c++ $<

$(BUILD)/bench: bench.c | $(BUILD)
	$(CC) -O2 -Wall -Wextra -isystem /usr/include/simavr -o $@ $< -lsimavr

$(BUILD):
	mkdir -p $@
