/* Device memory is host memory that can be touched only while the device runs. Each allocation
 * starts out poisoned and lies between unmapped pages, and its address is never used again. */
#ifndef ALIGN_TESTS_STANDIN_MEMORY_H
#define ALIGN_TESTS_STANDIN_MEMORY_H

#include <cstddef>

namespace standin
{

enum class Space {
    DEVICE,
    PINNED,
    OTHER, /* pageable, or not within one live allocation */
};

/* Zeroed host pages, for good. Faults on either side of them are reported. */
char *memory_between_guards(size_t bytes);

/* These, and all that follows, are of the card whose context the thread has. */
size_t memory_total_bytes();
size_t memory_free_bytes();

/* Aligned to 256 bytes and no better. Null when the card is full. Other cards may use it only if it
 * is portable. */
void *memory_allocate(Space space, size_t bytes, bool is_portable);

/* False unless ADDRESS is the start of a live allocation in SPACE. */
bool memory_release(Space space, const void *address);

/* Releases everything, and returns how many allocations that were. */
size_t memory_release_all();

Space memory_space(const void *address, size_t bytes);

/* Whether ADDRESS is, or ever was, in the range of device and pinned allocations. */
bool memory_is_managed(const void *address);

/* Whether ADDRESS is host memory that a device cannot reach. */
bool memory_is_pageable(const void *address);

/* Reports a write just outside an allocation, which no page fault can catch. */
void memory_check_margins(const char *culprit);

/* The memory of one card, and of no other, is open while one of these is the newest. */
struct DeviceAccess {
    DeviceAccess();
    ~DeviceAccess();
    int earlier_card;
};

} // namespace standin

#endif
