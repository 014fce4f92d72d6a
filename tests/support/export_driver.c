/* Runs an exported model twice, on garbage, with guards around all that it may write.

   The command line defines WORKSPACES, CONSTANTS, INPUTS and OUTPUTS as lists of X(field, FIELD).
   The inputs come on standard input, and the outputs go to standard output. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include "model.h"

enum { GUARD = 4096, PAINT = 0xA5, STACK = 1 << 20, LIBRARY_STACK = 512 };

static model_pools pools;
static model_inputs inputs;
static model_outputs outputs;
static model_failure failure;
static int status;

static struct { unsigned char *start; size_t bytes; } blocks[256];
static int block_count;

static void require(int holds, const char *complaint) {
    if (!holds) fprintf(stderr, "%s\n", complaint), exit(100);
}

/* It is aligned to `alignment`, and to no more than that. */
static void *guarded(size_t bytes, size_t alignment) {
    size_t whole = (bytes + alignment + 3 * GUARD) / GUARD * GUARD;
    unsigned char *start = memset(aligned_alloc(GUARD, whole), PAINT, whole);
    blocks[block_count].bytes = bytes;
    return blocks[block_count++].start = start + GUARD + alignment;
}

static void run(void) {
#ifdef IO_IN_WORKSPACE
    status = model_run(&pools, &failure);
#else
    status = model_run(&pools, &inputs, &outputs, &failure);
#endif
}

static void run_on_painted_stack(void) {
    static unsigned char stack[STACK];
    static ucontext_t ours, theirs;
    getcontext(&theirs);
    theirs.uc_stack = (stack_t){.ss_sp = memset(stack, PAINT, STACK), .ss_size = STACK};
    theirs.uc_link = &ours;
    makecontext(&theirs, run, 0);
    swapcontext(&ours, &theirs);
    for (long at = 0; at < STACK - MODEL_STACK_BYTES - LIBRARY_STACK; at++)
        require(stack[at] == PAINT, "It took more stack than its header says.");
}

#define BYTES(tensors, field, FIELD) (MODEL_##FIELD##_ELEMENTS * sizeof *tensors.field)

int main(void) {
#define X(field, FIELD) pools.field = guarded(MODEL_##FIELD##_BYTES, MODEL_##FIELD##_ALIGNMENT);
    WORKSPACES
#undef X
#define X(field, FIELD) pools.field = model_##field##_data;
    CONSTANTS
#undef X
#ifdef IO_IN_WORKSPACE
    inputs = model_map_inputs(&pools);
    outputs = model_map_outputs(&pools);
#else
#define X(field, FIELD) inputs.field = guarded(BYTES(inputs, field, FIELD), sizeof *inputs.field);
    INPUTS
#undef X
#define X(field, FIELD) outputs.field = guarded(BYTES(outputs, field, FIELD), sizeof *outputs.field);
    OUTPUTS
#undef X
#endif

    for (int round = 0; round < 2; round++) {
        for (int n = 0; n < block_count; n++) /* first NaNs, then large numbers */
            memset(blocks[n].start, round ? 0x7B : 0xFF, blocks[n].bytes);
#define X(field, FIELD) \
        require(fread((void *)inputs.field, 1, BYTES(inputs, field, FIELD), stdin) \
                == BYTES(inputs, field, FIELD), "An input is short.");
        INPUTS
#undef X
        run_on_painted_stack();
        for (int n = 0; n < block_count; n++)
            for (int at = 0; at < GUARD; at++)
                require(blocks[n].start[-1 - at] == PAINT
                        && blocks[n].start[blocks[n].bytes + at] == PAINT, "A guard was written.");
        if (status != MODEL_OK) {
            fprintf(stderr, "%ld %ld %s", (long)failure.value, (long)failure.limit, failure.message);
            return status;
        }
#define X(field, FIELD) fwrite(outputs.field, 1, BYTES(outputs, field, FIELD), stdout);
        OUTPUTS
#undef X
    }
    return 0;
}
