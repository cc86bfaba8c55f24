@ The nRF51's UART at address UART, on the pins TX_PIN and RX_PIN.
        .syntax unified
        .thumb
        .global wherry_board_open, wherry_board_get, wherry_board_put

        .macro  store offset, value
        ldr     r1, =UART + \offset
        ldr     r2, =\value
        str     r2, [r1]
        .endm

        .thumb_func
wherry_board_open:
        store   0x50C, TX_PIN
        store   0x514, RX_PIN
        store   0x524, 0x01D7E000       @ 115200 baud
        store   0x500, 4                @ enable
        store   0x000, 1                @ start receiving
        store   0x008, 1                @ start sending
        bx      lr

        .thumb_func
wherry_board_get:
        ldr     r1, =UART + 0x108       @ RXDRDY
        ldr     r0, [r1]
        subs    r0, #1
        bmi     1f
        str     r0, [r1]
        ldr     r1, =UART + 0x518
        ldr     r0, [r1]
1:      bx      lr

        .thumb_func
wherry_board_put:
        ldr     r1, =UART + 0x51C
        str     r0, [r1]
        ldr     r1, =UART + 0x11C       @ TXDRDY
1:      ldr     r0, [r1]
        subs    r0, #1
        bmi     1b
        str     r0, [r1]
        bx      lr
