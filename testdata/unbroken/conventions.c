// Calling conventions other than the System V one, from clang and by hand.
#include "called.h"
#include <stdio.h>

static volatile long seed = 3;

#define TWELVE long a, long b, long c, long d, long e, long f, long g, long h, long i, long j, long k, long l
#define WEIGHED (a + 2 * b + 3 * c + 5 * d + 7 * e + 11 * f + 13 * g + 17 * h + 19 * i + 23 * j + 29 * k + 31 * l)
#define ARGUMENTS n, n + 1, n + 2, n + 3, n + 4, n + 5, n + 6, n + 7, n + 8, n + 9, n + 10, n + 11

struct six { long word[6]; };

CALLED __attribute__((ms_abi)) double microsoft(double x, TWELVE) { return x * WEIGHED; }
CALLED __attribute__((preserve_all)) void preserves_all(long n) { seed += n; }
CALLED __attribute__((preserve_most)) void preserves_most(long n) { seed ^= n; }
CALLED __attribute__((regcall)) struct six in_registers(TWELVE) __asm__("in_registers");
CALLED __attribute__((regcall)) struct six in_registers(TWELVE) { return (struct six){{WEIGHED, l, k, j, i, h}}; }

#define FUNCTION(name, body)                                                                  \
    ".text\n.p2align 4\n.globl " #name "\n.type " #name ",@function\n" #name ":\n.cfi_startproc\n" \
    body "\n.cfi_endproc\n.size " #name ",.-" #name "\n"

long use_scratch(long), use_callee_pops(long), use_carry_out(long), use_carry_in(long), use_odd_stack(long);
__asm__(
    // Arguments and results in the registers that a PLT may destroy.
    FUNCTION(in_scratch, "lea (%r10,%r11,2), %r11; lea 1(%rax,%r11), %r10; ret")
    FUNCTION(use_scratch, "mov %rdi, %r10; lea 1(%rdi), %r11; lea 2(%rdi), %rax; call in_scratch; lea (%r10,%r11), %rax; ret")
    // The callee removes its arguments.
    FUNCTION(callee_pops, "mov 8(%rsp), %rax; add 16(%rsp), %rax; ret $16")
    FUNCTION(use_callee_pops, "push %rdi; .cfi_adjust_cfa_offset 8; push $1000; .cfi_adjust_cfa_offset 8;"
                              "call callee_pops; .cfi_adjust_cfa_offset -16; ret")
    // A result, and an argument, in the carry flag.
    FUNCTION(carry_out, "mov %rdi, %rax; bt $0, %rax; ret")
    FUNCTION(use_carry_out, "mov $0, %edx; call carry_out; adc %rdx, %rdx; mov %rdx, %rax; ret")
    FUNCTION(carry_in, "mov $0, %eax; adc %rax, %rax; ret")
    FUNCTION(use_carry_in, "bt $0, %rdi; call carry_in; ret")
    // A stack pointer that is not even a multiple of eight.
    FUNCTION(on_odd_stack, "lea 1000(%rdi), %rax; ret")
    FUNCTION(use_odd_stack, "sub $3, %rsp; .cfi_adjust_cfa_offset 3; call on_odd_stack;"
                            "add $3, %rsp; .cfi_adjust_cfa_offset -3; ret"));

int main(void) {
    double real = 0;
    long registers = 0, scratch = 0, popped = 0, carried_out = 0, carried_in = 0, odd = 0;
    for (long n = seed, end = n + 1000; n < end; n++) {
        real += microsoft(0.5 * n, ARGUMENTS);
        preserves_all(n);
        preserves_most(n);
        struct six six = in_registers(ARGUMENTS);
        for (int i = 0; i < 6; i++) registers += (i + 1) * six.word[i];
        scratch += use_scratch(n);
        popped += use_callee_pops(n);
        carried_out += n * use_carry_out(n);
        carried_in += n * use_carry_in(n);
        odd += use_odd_stack(n);
    }
    printf("%f %ld %ld scratch %ld popped %ld ", real, seed, registers, scratch, popped);
    printf("carry out %ld, in %ld, odd %ld\n", carried_out, carried_in, odd);
}
