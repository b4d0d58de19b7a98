/* Finds its own program headers in each usual way, and prints the notes that they lead to. */
#define _GNU_SOURCE
#include <link.h>
#include <stdio.h>
#include <sys/auxv.h>

extern const ElfW(Ehdr) __ehdr_start;

static void print_notes(const char *way, ElfW(Addr) bias, const ElfW(Phdr) *headers, size_t count)
{
    printf("%s:", way);
    for (const ElfW(Phdr) *header = headers; header < headers + count; header++)
        for (size_t at = 0; header->p_type == PT_NOTE && at < header->p_filesz; at++)
            printf("%02x", ((const unsigned char *)(bias + header->p_vaddr))[at]);
    printf("\n");
}

static int first_module(struct dl_phdr_info *info, size_t size, void *result)
{
    *(struct dl_phdr_info *)result = *info;
    return 1;
}

int main(void)
{
    struct dl_phdr_info self;
    dl_iterate_phdr(first_module, &self);
    print_notes("dl_iterate_phdr", self.dlpi_addr, self.dlpi_phdr, self.dlpi_phnum);
    print_notes("AT_PHDR", self.dlpi_addr, (const ElfW(Phdr) *)getauxval(AT_PHDR), getauxval(AT_PHNUM));

    const ElfW(Phdr) *headers = (const void *)((const char *)&__ehdr_start + __ehdr_start.e_phoff), *first = headers;
    while (first->p_type != PT_LOAD)
        first++;
    print_notes("__ehdr_start", (ElfW(Addr))&__ehdr_start - first->p_vaddr, headers, __ehdr_start.e_phnum);
    return 0;
}
