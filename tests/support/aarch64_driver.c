/* Calls AArch64 kernels for aarch64.py, through the runtime's own call table and thread pool.
 *
 * Every number is a 64-bit word. A request is the length of a library's path, the path, the number
 * of slots, and for each slot either -1 and a size, or a tensor's length and its bytes. The reply
 * is the status, the context's failure, value and limit, the number of parallel loops, and then
 * the bytes of each tensor.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { THREADS = 3, PAGE = 65536, ABSOLUTE = 5 };

int64_t pool_size(int64_t threads);
void pool_init(void *pool, int64_t threads);
void worker_loop(void *pool, int64_t thread);
int parallel_for(void *pool, void *task, void *closure, void *context, int64_t count);
int walk_table(int64_t *table, int64_t *state);

static void *pool;
static int64_t parallel_loops;

static void *work(void *thread) {
    worker_loop(pool, (int64_t)thread);
    return NULL;
}

static int counting_for(void *pool, void *task, void *closure, void *context, int64_t count) {
    parallel_loops++;
    return parallel_for(pool, task, closure, context, count);
}

static void receive(void *to, int64_t bytes) {
    if (fread(to, 1, bytes, stdin) != (size_t)bytes) exit(0);
}

static int64_t receive_word(void) {
    int64_t word;
    receive(&word, sizeof word);
    return word;
}

static int64_t whole_pages(int64_t bytes) { return (bytes + PAGE - 1) / PAGE * PAGE; }

/* The tensor ends where a forbidden page begins, so a tail that runs over is a crash. */
static char *guarded(int64_t bytes) {
    int64_t size = whole_pages(bytes);
    char *start = mmap(NULL, size + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    mprotect(start + size, PAGE, PROT_NONE);
    return start + size - bytes;
}

static void serve(const char *symbol) {
    char path[4096] = {0};
    receive(path, receive_word());
    void *library = dlopen(path, RTLD_NOW);
    if (!library) {
        fprintf(stderr, "%s\n", dlerror());
        exit(1);
    }
    int64_t count = receive_word();
    int64_t lengths[count + 1], values[count + 1], table[2 * count + 4];
    table[0] = table[2] = count;
    table[1] = (int64_t)dlsym(library, symbol);
    for (int slot = 0; slot < count; slot++) {
        lengths[slot] = receive_word();
        values[slot] = lengths[slot] < 0 ? receive_word() : (int64_t)guarded(lengths[slot]);
        if (lengths[slot] > 0) receive((void *)values[slot], lengths[slot]);
        table[3 + 2 * slot] = ABSOLUTE;
        table[4 + 2 * slot] = values[slot];
    }
    table[3 + 2 * count] = 0;

    int64_t state[ABSOLUTE + 1] = {(int64_t)counting_for, (int64_t)pool};
    parallel_loops = 0;
    int64_t status = walk_table(table, state);

    int64_t reply[] = {status, state[2], state[3], state[4], parallel_loops};
    fwrite(reply, sizeof reply, 1, stdout);
    for (int slot = 0; slot < count; slot++) {
        if (lengths[slot] < 0) continue;
        fwrite((void *)values[slot], 1, lengths[slot], stdout);
        int64_t size = whole_pages(lengths[slot]);
        munmap((char *)values[slot] + lengths[slot] - size, size + PAGE);
    }
    fflush(stdout);
}

int main(int argc, char **argv) {
    pool = guarded(pool_size(THREADS));
    pool_init(pool, THREADS);
    for (int64_t thread = 1; thread < THREADS; thread++) {
        pthread_t worker;
        pthread_create(&worker, NULL, work, (void *)thread);
    }
    for (;;) serve(argv[1]);
}
