/* Large zeroed memory straight from the system, on huge pages where it has them. A page takes no
 * memory until it is first touched. */
#ifndef ALIGN_CPU_REGION_H
#define ALIGN_CPU_REGION_H

#include <stddef.h>

#include "base/error.h"

enum {
    HUGE_PAGE_BYTES = 2 << 20
};

struct region {
    char *bytes;
    void *mapping;
    size_t mapping_bytes;
};

/* PURPOSE completes "cannot get N MiB for". */
int region_open(struct region *out, size_t n_bytes, const char *purpose, struct error *err);

/* Accepts a zeroed region. */
void region_close(struct region *region);

#endif
