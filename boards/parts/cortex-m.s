@ Start-up for any Cortex-M, in the instructions that even a Cortex-M0 has.
        .syntax unified
        .thumb

        .section .boot, "a"
        .word   wherry_stack_top
        .word   _start
        .rept   14
        .word   fault
        .endr

        .text
        .global _start
        .thumb_func
_start:
.if FPU_BITS || VECTOR_BITS
        ldr     r3, =0xE000ED88         @ CPACR: full access to the FPU and to Helium
        ldr     r1, [r3]
        ldr     r2, =0x00F00000
        orrs    r1, r2
        str     r1, [r3]
        dsb
        isb
        movs    r0, #LACKS_FPU
        ldr     r1, [r3]
        tst     r1, r2
        beq     1f
        ldr     r3, =0xE000EF40         @ MVFR0, and after it MVFR1
        ldr     r2, =0x00000F00         @ in those: double precision, and Helium
.if FPU_BITS == 64
        ldr     r1, [r3]
        tst     r1, r2
        beq     1f
.endif
.if VECTOR_BITS
        movs    r0, #LACKS_VECTORS
        ldr     r1, [r3, #4]
        tst     r1, r2
        beq     1f
.endif
.endif
        movs    r0, #0
1:      bl      wherry_firmware_main

@ long wherry_board_semihost(long operation, void* block)
        .global wherry_board_semihost
        .thumb_func
wherry_board_semihost:
        bkpt    0xab
        bx      lr

@ With no debugger the breakpoint above faults. That call then returns -1; any other fault is fatal.
        .thumb_func
fault:
        ldr     r1, [sp, #24]           @ the pc in the frame that the CPU pushed
        ldr     r0, =wherry_board_semihost
        subs    r0, r0, r1
        cmp     r0, #1                  @ a function's address has the Thumb bit
        bne     1f
        adds    r1, #2
        str     r1, [sp, #24]
        subs    r0, #2
        str     r0, [sp]
        bx      lr
1:      mrs     r0, ipsr
        bl      wherry_firmware_fault

        .global wherry_board_stack_pointer
        .thumb_func
wherry_board_stack_pointer:
        mov     r0, sp
        bx      lr

@ uint64_t wherry_board_cycles(void): the DWT's 32-bit count, or 0 on a core that has none.
        .global wherry_board_cycles
        .thumb_func
wherry_board_cycles:
        movs    r0, #0
        ldr     r3, =0xE000ED00         @ CPUID: the baseline architectures have 0xC here, and
        ldr     r1, [r3]                @ need not let a program reach their DWT
        lsrs    r1, r1, #17
        bcc     1f
        ldr     r3, =0xE000EDFC         @ DEMCR: TRCENA
        ldr     r1, [r3]
        ldr     r2, =0x01000000
        orrs    r1, r2
        str     r1, [r3]
        ldr     r3, =0xE0001FB0         @ a Cortex-M7's DWT is locked at first
        ldr     r1, =0xC5ACCE55
        str     r1, [r3]
        ldr     r3, =0xE0001000         @ DWT_CTRL: CYCCNTENA, and after it DWT_CYCCNT
        ldr     r1, [r3]
        movs    r2, #1
        orrs    r1, r2
        str     r1, [r3]
        ldr     r0, [r3, #4]
1:      movs    r1, #0
        bx      lr

@ Restarts the firmware after a fault, through AIRCR.
        .global wherry_board_restart
        .thumb_func
wherry_board_restart:
        ldr     r0, =0xE000ED0C
        ldr     r1, =0x05FA0004
        str     r1, [r0]
        dsb
1:      b       1b
