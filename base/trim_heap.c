#include "base/trim_heap.h"

#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/base.h"

static int shed_object(struct dl_phdr_info *object, UNUSED size_t size, UNUSED void *context)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    /* Backwards: this table is in the first segment, and reading it would bring that back. */
    for (size_t i = object->dlpi_phnum; i-- > 0;) {
        const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
        uintptr_t start = object->dlpi_addr + segment->p_vaddr;
        uintptr_t first = roundup(start, page), end = (start + segment->p_filesz) / page * page;
        if (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W) && first < end)
            madvise((void *)first, end - first, MADV_DONTNEED);
    }
    return 0;
}

void footprint_shed(void)
{
    malloc_trim(0);
    dl_iterate_phdr(shed_object, NULL);
}
