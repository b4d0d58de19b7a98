// Reaches `leaf` by the way that its argument names. It is built with optimization and no frame pointers.
#define _GNU_SOURCE
#include <alloca.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#define KEPT __attribute__((noinline))
// Keeps the call before it from being a tail call.
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

static volatile int leaves;

KEPT void leaf(void) { leaves++; }
KEPT void inner(void) { char room[300]; leaf(); USE(room); }
KEPT void sized(int bytes) { char *room = alloca(bytes); USE(room); inner(); USE(room); }
KEPT void aligned(int bytes) { _Alignas(64) char line[64]; char more[bytes]; sized(bytes); USE(line); USE(more); }
KEPT void jumps(void) { inner(); }
KEPT void ends(void) { inner(); exit(0); }
KEPT void nest(int levels) { if (levels) nest(levels - 1); else leaf(); USE(0); }
KEPT int compare(const void *a, const void *b) { if (!leaves) leaf(); return *(int *)a - *(int *)b; }
KEPT void sorts(void) { int numbers[] = {3, 1, 2, 5, 4}; qsort(numbers, 5, sizeof(int), compare); USE(numbers); }
KEPT void handler(int number) { leaf(); USE(number); }
KEPT void *worker(void *unused) { inner(); USE(0); return unused; }

KEPT void raises(int flags) {
    sigaltstack(&(stack_t){.ss_sp = malloc(1 << 16), .ss_size = 1 << 16}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_handler = handler, .sa_flags = flags}, NULL);
    __asm__ volatile("int3; nop" ::: "memory");
}

KEPT void stepped(void) { USE(0); }

// A signal comes after each instruction of the second call, and so at every place in the tracer's own code.
KEPT void steps(void) {
    signal(SIGTRAP, handler);
    for (volatile long round = 0; round < 9; round++) {
        __asm__ volatile("pushf; or %0, (%%rsp); popf" : : "r"(round / 8 << 8) : "memory");
        stepped();
        __asm__ volatile("pushf; andq $~0x100, (%%rsp); popf" ::: "memory");
    }
}

// Calls `function` with `frame` for its frame pointer, and claims that this leads to its caller.
void lies(void (*function)(void), void *frame);
__asm__(".text; .type lies, @function; lies: .cfi_startproc; push %rbp; mov %rsi, %rbp; .cfi_def_cfa %rbp, 16;"
        ".cfi_offset %rbp, -16; call *%rdi; pop %rbp; ret; .cfi_endproc; .size lies, . - lies");

KEPT void corrupts(void) {
    char *pages = mmap(NULL, 3 << 12, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(pages + 4096, 4096, PROT_NONE);
    size_t words[64], seeds[] = {0, 1, -8, (size_t)pages + 4102, (size_t)words, (size_t)lies + 6, (size_t)qsort, (size_t)&leaves};
    srand(1);
    for (int round = 0; round < 2000; round++) {
        for (int at = 0; at < 64; at++) words[at] = seeds[rand() % 8] + (rand() % 2 ? rand() % 4096 : 0);
        lies(leaf, round % 4 ? words : (void *)words[0]);
    }
}

KEPT void loads(char **paths) {
    for (; *paths; paths++) {
        void *library = dlopen(*paths, RTLD_NOW);
        ((void (*)(void (*)(void)))dlsym(library, "calls_back"))(leaf);
        dlclose(library);
    }
}

static volatile int is_done;

KEPT void *churns(void *path) {
    while (!is_done) dlclose(dlopen(path, RTLD_NOW));
    return NULL;
}

// Each walk starts in code of no file, and so goes through the loader's list while another thread changes that.
KEPT void races(char *path) {
    // sub $8,%rsp; call *%rdi; pop %rax; ret
    static const char code[] = "\x48\x83\xec\x08\xff\xd7\x58\xc3";
    void *page = mmap(NULL, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memcpy(page, code, sizeof code), 4096, PROT_READ | PROT_EXEC);
    pthread_t thread;
    pthread_create(&thread, NULL, churns, path);
    for (int round = 0; round < 20000; round++) ((void (*)(void (*)(void)))page)(leaf);
    is_done = 1;
    pthread_join(thread, NULL);
}

int main(int count, char **arguments) {
    pthread_t thread;
#define WAY(name) if (!strcmp(arguments[1], name))
    WAY("frames") aligned(count * 50);
    WAY("tail") jumps();
    WAY("exit") ends();
    WAY("deep") nest(atoi(arguments[2]));
    WAY("qsort") sorts();
    WAY("signal") raises(0);
    WAY("altstack") raises(SA_ONSTACK);
    WAY("steps") steps();
    WAY("corrupt") corrupts();
    WAY("libraries") loads(arguments + 2);
    WAY("races") races(arguments[2]);
    WAY("thread") pthread_create(&thread, NULL, worker, NULL), pthread_join(thread, NULL);
#ifdef __GLIBC__
    WAY("fiber") {
        ucontext_t back, fiber;
        getcontext(&fiber);
        fiber.uc_stack = (stack_t){.ss_sp = malloc(1 << 14), .ss_size = 1 << 14};
        fiber.uc_link = &back;
        makecontext(&fiber, inner, 0);
        swapcontext(&back, &fiber);
    }
#endif
    puts(leaves ? "reached" : "missed");
}
