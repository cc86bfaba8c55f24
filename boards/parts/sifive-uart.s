# SiFive's UART at address UART, with the clock, pins and speed that the boot loader left.
# On an FE310, PRCI makes it run the chip from its 16 MHz crystal, and GPIO gives it TX_PIN and RX_PIN.
        .set    TX_DATA, 0              # negative while the queue is full
        .set    RX_DATA, 4              # negative while the queue is empty
        .set    TX_CONTROL, 8
        .set    RX_CONTROL, 12
        .set    DIVIDER, 24
        .global wherry_board_open, wherry_board_get, wherry_board_put

        .macro  start oscillator
        lw      t1, \oscillator(t0)
        li      t2, 1 << 30
        or      t1, t1, t2
        sw      t1, \oscillator(t0)
1:      lw      t1, \oscillator(t0)     # negative once it is ready
        bgez    t1, 1b
        .endm

wherry_board_open:
.ifdef PRCI
        .set    RING, 0
        .set    CRYSTAL, 4
        .set    PLL, 8
        .set    PLL_DIVIDER, 12
        li      t0, PRCI
        start   RING
        start   CRYSTAL
        lw      t1, PLL(t0)             # the ring drives the core while the PLL is changed
        li      t2, ~(1 << 16)
        and     t1, t1, t2
        sw      t1, PLL(t0)
        li      t2, 3 << 17             # the crystal goes round the PLL
        or      t1, t1, t2
        sw      t1, PLL(t0)
        li      t2, 1 << 8              # undivided
        sw      t2, PLL_DIVIDER(t0)
        li      t2, 1 << 16
        or      t1, t1, t2
        sw      t1, PLL(t0)
        li      t0, UART
        li      t1, (16000000 + 57600) / 115200 - 1
        sw      t1, DIVIDER(t0)
.endif
.ifdef GPIO
        .set    FUNCTION_ON, 0x38
        .set    FUNCTION, 0x3C          # a pin's first function is the UART's
        li      t0, GPIO
        li      t2, (1 << TX_PIN) | (1 << RX_PIN)
        lw      t1, FUNCTION(t0)
        or      t1, t1, t2
        xor     t1, t1, t2
        sw      t1, FUNCTION(t0)
        lw      t1, FUNCTION_ON(t0)
        or      t1, t1, t2
        sw      t1, FUNCTION_ON(t0)
.endif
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
