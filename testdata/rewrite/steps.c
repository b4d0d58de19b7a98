/* Single-steps functions whose first instructions change when they move, and unwinds from each instruction.
   Prints how many steps were in moved code, and how many of those gave the wrong callers. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <ucontext.h>
#include <unwind.h>

#define FUNCTION(name, code) \
    void name(long); \
    __asm__(".text; .p2align 4; .type " #name ",@function; " #name ": .cfi_startproc;" code \
            ";.cfi_endproc; .size " #name ",.-" #name);
#define PUSH "push %rbx; .cfi_adjust_cfa_offset 8;"
#define POP "pop %rbx; .cfi_adjust_cfa_offset -8;"

FUNCTION(pushes, PUSH PUSH "sub $24,%rsp; .cfi_adjust_cfa_offset 24;"
                 "add $24,%rsp; .cfi_adjust_cfa_offset -24;" POP POP "ret")
FUNCTION(branches, PUSH "test %edi,%edi; je 1f; inc %edi; 1:" POP "ret")
FUNCTION(counts, "mov %edi,%ecx; jrcxz 1f;" PUSH POP "1: ret")
FUNCTION(calls, PUSH "call pushes;" POP "ret")
FUNCTION(imports, PUSH "xor %edi,%edi; xor %esi,%esi; call *abs@GOTPCREL(%rip); call labs@PLT;" POP "ret")

enum { TRAP_FLAG = 0x100 };
extern char __executable_start[];
static unsigned long moved_start, moved_size;
static volatile int stepping, steps, broken;
static void *in_main;

static _Unwind_Reason_Code look_for_main(struct _Unwind_Context *frame, void *found)
{
    *(int *)found += (void *)_Unwind_GetIP(frame) == in_main;
    return _URC_NO_REASON;
}

static void on_step(int signal, siginfo_t *info, void *context)
{
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    const char *next = (void *)registers[REG_RIP];
    registers[REG_EFL] = stepping ? registers[REG_EFL] | TRAP_FLAG : registers[REG_EFL] & ~TRAP_FLAG;
    if (next - __executable_start - moved_start >= moved_size) return;
    int found = 0;
    _Unwind_Backtrace(look_for_main, &found);
    steps++;
    broken += found != 1;
}

__attribute__((noinline)) static void run(int steps_it)
{
    in_main = __builtin_return_address(0);
    stepping = steps_it;
    raise(SIGTRAP);
    for (long n = 0; n < 2; n++) pushes(n), branches(n), counts(n), calls(n), imports(n);
    stepping = 0;
}

/* The arguments are the address and the size of the moved code. */
int main(int argc, char **argv)
{
    sscanf(argv[1], "%lx", &moved_start), sscanf(argv[2], "%lx", &moved_size);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    run(0);
    run(1);
    printf("%d %d\n", steps, broken);
}
