@ Arm's CMSDK UART at address UART, as on the MPS2 and MPS3 boards. UART_HERTZ is its clock.
        .syntax unified
        .thumb
.ifndef UART_HERTZ
        .set    UART_HERTZ, 25000000
.endif
        .set    DATA, 0
        .set    STATE, 4                @ bit 0: cannot send yet; bit 1: a byte has arrived
        .set    CONTROL, 8
        .set    DIVIDER, 16
        .global wherry_board_open, wherry_board_get, wherry_board_put

        .thumb_func
wherry_board_open:
        ldr     r1, =UART
        ldr     r0, =(UART_HERTZ + 57600) / 115200
        str     r0, [r1, #DIVIDER]
        movs    r0, #3                  @ send and receive
        str     r0, [r1, #CONTROL]
        ldr     r0, [r1, #DATA]
        bx      lr

        .thumb_func
wherry_board_get:
        ldr     r1, =UART
        ldr     r0, [r1, #STATE]
        lsls    r0, r0, #30
        bpl     1f
        ldr     r0, [r1, #DATA]
        bx      lr
1:      ldr     r0, =-1
        bx      lr

        .thumb_func
wherry_board_put:
        ldr     r1, =UART
1:      ldr     r2, [r1, #STATE]
        lsls    r2, r2, #31
        bne     1b
        str     r0, [r1, #DATA]
        bx      lr
