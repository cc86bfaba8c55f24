/* A serial driver for Wherry's firmware: USART1 of an STM32F4. QEMU needs no more than this; a real
 * chip also needs the USART's clock and pins switched on in wherry_board_open. */
#include <stdint.h>

static volatile struct {
  uint32_t status, data, divider, control;
}* const usart = (volatile void*)0x40011000;

enum { kReceived = 1 << 5, kCanSend = 1 << 7 };
enum { kReceive = 1 << 2, kSend = 1 << 3, kEnable = 1 << 13 };

void wherry_board_open(void) {
  usart->divider = 16000000 / 115200;
  usart->control = kEnable | kSend | kReceive;
}

int wherry_board_get(void) { return usart->status & kReceived ? (int)(usart->data & 0xFF) : -1; }

void wherry_board_put(int byte) {
  while (!(usart->status & kCanSend))
    continue;
  usart->data = byte;
}
