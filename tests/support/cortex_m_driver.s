@ Runs an exported model of one input and one output as a Linux program, with no C library.
@ It writes the output, then the failure, and exits with the status, or 100 if a guard was written.
@ The command line defines the sizes: STACK, WORKSPACE, INPUT and OUTPUT.
    .syntax unified
    .thumb
    .set GUARD, 1024
    .set PAINT, 0xA5

    .macro system number, descriptor, address, bytes
    movs r0, #\descriptor
    ldr r1, =\address
    ldr r2, =\bytes
    movs r7, #\number
    svc #0
    .endm

    .macro function name
    .global \name
    .thumb_func
\name:
    .endm

    .text
    function _start
    ldr r0, =stack_top
    mov sp, r0
    system 3, 0, input, INPUT
    ldr r0, =pools
    ldr r1, =inputs
    ldr r2, =outputs
    ldr r3, =failure
    bl model_run
    mov r4, r0
    system 4, 1, output, OUTPUT
    system 4, 1, failure, 16
    .irp guard, below_stack, below_workspace, above_workspace
    ldr r0, =\guard
    bl check
    .endr
    mov r0, r4
    movs r7, #1
    svc #0

    function check
    movw r1, #GUARD
1:  ldrb r2, [r0], #1
    cmp r2, #PAINT
    it ne
    movne r4, #100
    subs r1, #1
    bne 1b
    bx lr

    .irp name, __aeabi_memclr, __aeabi_memclr4, __aeabi_memclr8
    function \name
    .endr
    movs r2, #0
1:  subs r1, #1
    itt pl
    strbpl r2, [r0, r1]
    bpl 1b
    bx lr

    .data
    .balign 64
below_stack: .fill GUARD, 1, PAINT
    .fill (STACK + 7) / 8, 8, 0
stack_top:
    .balign 64
below_workspace: .fill GUARD, 1, PAINT
workspace: .fill WORKSPACE, 1, 0xFF
above_workspace: .fill GUARD, 1, PAINT
    .balign 8
failure: .fill 24
input: .fill INPUT
output: .fill OUTPUT
pools: .word workspace, model_constants_data
inputs: .word input
outputs: .word output
