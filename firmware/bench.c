/* Runs a sketch on a simulated Uno with an AD8232 wired to it: bench SKETCH.elf < millivolts > serial-output
 *
 * The input has a line for each millisecond of the board's time, and a negative number is a lead-off.
 */

#include <stdio.h>
#include <unistd.h>

#include <simavr/avr_adc.h>
#include <simavr/avr_ioport.h>
#include <simavr/avr_uart.h>
#include <simavr/sim_avr.h>
#include <simavr/sim_elf.h>

enum { CLOCK_HZ = 16000000, SUPPLY_MV = 5000, D10_ON_PORT_B = 2 };

static void transmit(avr_irq_t *irq, uint32_t byte, void *serial) {
  (void)irq;
  fputc(byte, serial);
}

int main(int count, char **arguments) {
  FILE *serial = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO); /* simavr prints its remarks there */
  elf_firmware_t sketch = {0};
  if (count != 2 || elf_read_firmware(arguments[1], &sketch)) {
    fputs("usage: bench SKETCH.elf < millivolts\n", stderr);
    return 2;
  }
  avr_t *board = avr_make_mcu_by_name("atmega328p");
  avr_init(board);
  avr_load_firmware(board, &sketch);
  board->frequency = CLOCK_HZ;
  board->vcc = board->avcc = board->aref = SUPPLY_MV;

  uint32_t no_echo = 0;
  avr_ioctl(board, AVR_IOCTL_UART_SET_FLAGS('0'), &no_echo);
  avr_irq_register_notify(avr_io_getirq(board, AVR_IOCTL_UART_GETIRQ('0'), UART_IRQ_OUTPUT), transmit, serial);
  avr_irq_t *ecg = avr_io_getirq(board, AVR_IOCTL_ADC_GETIRQ, ADC_IRQ_ADC0);
  avr_irq_t *lead_off = avr_io_getirq(board, AVR_IOCTL_IOPORT_GETIRQ('B'), D10_ON_PORT_B);

  avr_cycle_count_t until = 0;
  for (int millivolts; scanf("%d", &millivolts) == 1;) {
    avr_raise_irq(lead_off, millivolts < 0);
    avr_raise_irq(ecg, millivolts < 0 ? 0 : millivolts);
    for (until += CLOCK_HZ / 1000; board->cycle < until;) {
      if (avr_run(board) >= cpu_Done) return 1;
    }
    fflush(serial);
  }
  return 0;
}
