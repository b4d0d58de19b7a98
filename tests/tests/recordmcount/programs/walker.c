// The least that a runtime does: it checks both tables, turns every site on, and prints each function's calls at exit.
// It finds the tables as libelftrace does, and knows a record only from the format's description.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

struct record {
    uint32_t size;
    int32_t entry;
    uint32_t function_size;
    int32_t site_offset;
    uint32_t check;
    uint8_t offset, len, moved, checked, hop, flags, reserved[2];
    uint16_t name_len, spellings_len;
    uint8_t header_size, kind;
};

#define BOUND __attribute__((weak, visibility("hidden")))
extern const char __start_elftrace_sites[] BOUND, __stop_elftrace_sites[] BOUND;
extern uint8_t *const __start___mcount_loc[] BOUND, *const __stop___mcount_loc[] BOUND;

enum { MAX_SITES = 4096, STUB = 64, PAGE = 4096 };
static uint8_t stubs[MAX_SITES][STUB] __attribute__((aligned(PAGE)));
static const struct record *sites[MAX_SITES];
static uint64_t calls[MAX_SITES];
static int site_count;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "walker: %s\n", what);
    _Exit(99);
}

static void unprotect(uint8_t *start, size_t len) {
    uintptr_t page = (uintptr_t)start & -PAGE;
    require(!mprotect((void *)page, (uintptr_t)start + len - page, PROT_READ | PROT_WRITE | PROT_EXEC), "mprotect");
}

// Writes an instruction that ends with the distance to `target`, and returns its end.
static uint8_t *emit(uint8_t *at, const char *opcode, const void *target) {
    size_t len = strlen(opcode);
    int32_t distance = (const uint8_t *)target - (at + len + 4);
    memcpy(at, opcode, len);
    memcpy(at + len, &distance, 4);
    return at + len + 4;
}

static int times_listed(const uint8_t *site) {
    int times = 0;
    for (uint8_t *const *entry = __start___mcount_loc; entry < __stop___mcount_loc; entry++) times += *entry == site;
    return times;
}

static void turn_on(const struct record *record) {
    uint8_t *entry = (uint8_t *)((uintptr_t)record + record->entry), *patch = entry + record->offset;
    require(site_count < MAX_SITES, "too many sites");
    require(times_listed(entry + record->site_offset) == 1, "a site is not in __mcount_loc once");
    uint32_t sum = 0x811c9dc5;
    for (int i = 0; i < record->checked; i++) sum = (sum ^ patch[i]) * 0x01000193;
    require(sum == record->check, "wrong checksum");

    uint8_t *stub = stubs[site_count];
    uint8_t *rest = emit(stub, "\xf0\x48\xff\x05", &calls[site_count]); // lock incq
    memcpy(rest, patch, record->moved);
    emit(rest + record->moved, "\xe9", patch + record->len);
    unprotect(patch - record->hop, record->hop + record->len);
    memset(patch, 0xcc, record->len);
    emit(patch - record->hop, "\xe9", stub);
    if (record->hop) patch[0] = 0xeb, patch[1] = -record->hop - 2;
    sites[site_count++] = record;
}

__attribute__((constructor(101))) static void start(void) {
    unprotect(stubs[0], sizeof stubs);
    for (const char *next = __start_elftrace_sites; next < __stop_elftrace_sites;) {
        const struct record *record = (const void *)next;
        next += record->size ? record->size : 4;
        if (record->size && record->kind) turn_on(record);
    }
    int zeros = times_listed(NULL);
    require(__stop___mcount_loc - __start___mcount_loc - zeros == site_count, "__mcount_loc has an entry of no site");
}

__attribute__((destructor(101))) static void finish(void) {
    for (int i = 0; i < site_count; i++) {
        const char *name = (const char *)sites[i] + sites[i]->header_size;
        fprintf(stderr, "%.*s=%lu\n", sites[i]->name_len, name, (unsigned long)calls[i]);
    }
}
