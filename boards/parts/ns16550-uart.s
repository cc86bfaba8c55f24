# A 16550 UART at address UART, for RISC-V, at the speed that it has after reset.
        .set    LINE_CONTROL, 3
        .set    LINE_STATUS, 5          # bit 0: a byte has arrived; bit 5: can send
        .global wherry_board_open, wherry_board_get, wherry_board_put

wherry_board_open:
        li      t0, UART
        li      t1, 3                   # eight bits, no parity
        sb      t1, LINE_CONTROL(t0)
        ret

wherry_board_get:
        li      t0, UART
        li      a0, -1
        lbu     t1, LINE_STATUS(t0)
        andi    t1, t1, 0x01
        beqz    t1, 1f
        lbu     a0, 0(t0)
1:      ret

wherry_board_put:
        li      t0, UART
1:      lbu     t1, LINE_STATUS(t0)
        andi    t1, t1, 0x20
        beqz    t1, 1b
        sb      a0, 0(t0)
        ret
