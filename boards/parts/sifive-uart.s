# SiFive's UART at address UART, with the clock, pins and speed that the boot loader left.
        .set    TX_DATA, 0              # negative while the queue is full
        .set    RX_DATA, 4              # negative while the queue is empty
        .set    TX_CONTROL, 8
        .set    RX_CONTROL, 12
        .global wherry_board_open, wherry_board_get, wherry_board_put

wherry_board_open:
        li      t0, UART
        li      t1, 1
        sw      t1, TX_CONTROL(t0)
        sw      t1, RX_CONTROL(t0)
        ret

wherry_board_get:
        li      t0, UART
        lw      a0, RX_DATA(t0)
        ret

wherry_board_put:
        li      t0, UART
1:      lw      t1, TX_DATA(t0)
        bltz    t1, 1b
        sw      a0, TX_DATA(t0)
        ret
