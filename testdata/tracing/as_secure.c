// Starts a program as the kernel starts a set-user-ID one: with AT_SECURE set. Tracing the child needs no privilege.
#include <elf.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

int main(int count, char **arguments) {
    struct user_regs_struct registers;
    int status;
    pid_t child = count < 2 ? -1 : fork();
    if (child == 0 && ptrace(PTRACE_TRACEME, 0, 0, 0) == 0) execv(arguments[1], arguments + 1);
    if (child <= 0 || waitpid(child, &status, 0) < 0 || ptrace(PTRACE_GETREGS, child, 0, &registers)) return 99;
    long *at = (long *)registers.rsp + 1;
    for (int lists = 0; lists < 2;) lists += ptrace(PTRACE_PEEKDATA, child, at++, 0) == 0;
    while (ptrace(PTRACE_PEEKDATA, child, at, 0) != AT_SECURE) at += 2;
    if (ptrace(PTRACE_POKEDATA, child, at + 1, 1) || ptrace(PTRACE_DETACH, child, 0, 0)) return 99;
    return waitpid(child, &status, 0) < 0 || !WIFEXITED(status) ? 99 : WEXITSTATUS(status);
}
