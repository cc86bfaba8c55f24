@ Start-up for any Cortex-M, in the instructions that even a Cortex-M0 has.
@ Unaligned accesses trap, unless UNALIGN_TRP is 0.
        .syntax unified
        .thumb
.ifndef UNALIGN_TRP
        .set    UNALIGN_TRP, 1
.endif
        .set    CPUID, 0xE000ED00       @ and these follow it:
        .set    VTOR, 0x08
        .set    CCR, 0x14
        .set    CFSR, 0x28

        .section .boot, "a"
vectors:
        .word   wherry_stack_top
        .word   _start
        .rept   14
        .word   fault
        .endr

        .text
        .global _start
        .thumb_func
_start:
        ldr     r0, =wherry_stack_top   @ a boot loader may have left its own stack and vectors
        mov     sp, r0
        ldr     r3, =CPUID
        ldr     r0, =vectors
        str     r0, [r3, #VTOR]
        bl      configure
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

@ Sets CCR, with CPUID's address in r3. A core ignores the bits that it lacks.
        .thumb_func
configure:
        ldr     r4, [r3, #CCR]
.if UNALIGN_TRP
        movs    r0, #1 << 3
        orrs    r4, r0
.endif
        ldr     r0, [r3]                @ the part's number: the M7, M55, M85 and M52 have caches
        lsls    r0, r0, #16
        lsrs    r0, r0, #20
        ldr     r1, =0xC27
        cmp     r0, r1
        beq     1f
        ldr     r1, =0xD22
        subs    r0, r0, r1
        cmp     r0, #2
        bhi     5f
        ldr     r0, =1 << 19            @ LOB: without it, each round of a loop pays for its branch
        orrs    r4, r0
1:      ldr     r5, =0xE000EF50         @ ICIALLU: after a reset, caches hold anything
        movs    r0, #0
        str     r0, [r5]
        lsrs    r1, r4, #17             @ a data cache that is on holds what memory does not yet
        bcs     4f
        ldr     r1, =0xE000ED80         @ CCSIDR, and after it CSSELR, where 0 is the data cache
        str     r0, [r1, #4]
        dsb
        ldr     r1, [r1]
        lsls    r2, r1, #4              @ the last set
        lsrs    r2, r2, #17
2:      lsls    r6, r1, #19             @ the last way
        lsrs    r6, r6, #22
3:      lsls    r0, r6, #25
        orrs    r0, r2
        lsls    r0, r0, #5
        str     r0, [r5, #0x10]         @ DCISW
        subs    r6, #1
        bpl     3b
        subs    r2, #1
        bpl     2b
4:      ldr     r0, =7 << 16            @ DC, IC and BP
        orrs    r4, r0
5:      dsb
        str     r4, [r3, #CCR]
        dsb
        isb
        bx      lr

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
        ldr     r3, =CPUID
        ldr     r1, [r3]
        lsrs    r1, r1, #17             @ the baseline architectures do not say why they fault
        bcc     2f
        ldr     r1, [r3, #CFSR]
        lsrs    r1, r1, #25             @ UNALIGNED
        bcc     2f
        ldr     r0, =-1
2:      bl      wherry_firmware_fault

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
        ldr     r3, =CPUID              @ the baseline architectures have 0xC here, and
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
