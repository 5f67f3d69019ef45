#include "cpu/region.h"

#include <stdint.h>
#include <sys/mman.h>

#include "base/alloc.h"

int region_open(struct region *out, size_t n_bytes, const char *purpose, struct error *err)
{
    /* Room to align the start, and for the last vector of a kernel to run over the end. */
    size_t mapping_bytes = size_min(n_bytes, SIZE_MAX / 2) + 2 * (size_t)HUGE_PAGE_BYTES;
    char *mapping = mmap(NULL, mapping_bytes, PROT_READ | PROT_WRITE,
                         MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

    if (mapping == MAP_FAILED)
        return error_errno(err, STATUS_TRY_LATER, "cannot get %zu MiB for %s", n_bytes >> 20,
                           purpose);
    *out = (struct region){mapping + (-(uintptr_t)mapping & (HUGE_PAGE_BYTES - 1)), mapping,
                           mapping_bytes};

    /* Only advice: without it everything works, a little slower. A small region stays small. */
    madvise(out->bytes, n_bytes / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES, MADV_HUGEPAGE);
    return 0;
}

void region_close(struct region *region)
{
    if (region->mapping)
        munmap(region->mapping, region->mapping_bytes);
    *region = (struct region){0};
}
