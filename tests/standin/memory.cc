#include "tests/standin/memory.h"

#include <algorithm>
#include <csignal>
#include <cstring>
#include <map>
#include <sanitizer/asan_interface.h>
#include <sys/mman.h>
#include <unistd.h>

#include "tests/standin/context.h"

namespace standin
{

namespace
{

constexpr int NO_CARD = -1;
constexpr size_t ALIGNMENT = 256;
constexpr size_t GUARD_BYTES = 1 << 20;
constexpr size_t POISON_FILE_BYTES = 4 << 20;
constexpr size_t RANGE_BYTES = size_t{1} << 38;

/* pages | ... margin | data | margin to the next multiple of ALIGNMENT | guard */
struct Allocation {
    Space space;
    char *pages, *data, *end;
    size_t bytes;
    int card; /* NO_CARD if it is portable */
};

auto &allocations = *new std::map<const char *, Allocation>; /* by `data`; outlives atexit */
char *range, *range_unused;
auto &used_bytes = *new std::map<int, size_t>; /* by card */
int open_card = NO_CARD;
struct sigaction earlier_actions[NSIG];

size_t round_up(size_t n, size_t step)
{
    return (n + step - 1) / step * step;
}

char *map(void *address, size_t bytes, int protection, int fd = -1)
{
    int flags = MAP_PRIVATE | MAP_NORESERVE | (address ? MAP_FIXED : 0);
    void *pages = mmap(address, bytes, protection, flags | (fd < 0 ? MAP_ANONYMOUS : 0), fd, 0);

    if (pages == MAP_FAILED)
        violation("the host cannot map %zu bytes: %m", bytes);
    return static_cast<char *>(pages);
}

void protect(const Allocation &allocation, int protection)
{
    if (allocation.space == Space::DEVICE &&
        mprotect(allocation.pages, allocation.end - allocation.pages, protection) < 0)
        violation("mprotect: %m");
}

void open_only(int card)
{
    for (const auto &entry : allocations) {
        if (entry.second.card == card)
            protect(entry.second, PROT_READ | PROT_WRITE);
        else if (entry.second.card == open_card)
            protect(entry.second, PROT_NONE);
    }
    open_card = card;
}

void check_owner(const Allocation &allocation)
{
    if (allocation.card != NO_CARD && allocation.card != context_card())
        violation("card %d uses memory of card %d", context_card(), allocation.card);
}

int make_poison_file()
{
    int fd = memfd_create("poison", MFD_CLOEXEC);
    char block[1 << 16];

    memset(block, POISON, sizeof block);
    for (size_t done = 0; done < POISON_FILE_BYTES; done += sizeof block)
        if (write(fd, block, sizeof block) != sizeof block)
            violation("the host cannot make a file in memory: %m");
    return fd;
}

/* A large allocation is copy-on-write views of one file, so that an idle KV pool costs nothing. */
void map_poison(char *pages, size_t bytes)
{
    if (bytes < POISON_FILE_BYTES) {
        memset(map(pages, bytes, PROT_READ | PROT_WRITE), POISON, bytes);
        return;
    }

    static const int fd = make_poison_file();

    for (size_t done = 0; done < bytes; done += POISON_FILE_BYTES)
        map(pages + done, std::min(POISON_FILE_BYTES, bytes - done), PROT_READ | PROT_WRITE, fd);
}

const Allocation *last_from(const char *address)
{
    auto next = allocations.upper_bound(address);

    return next == allocations.begin() ? nullptr : &std::prev(next)->second;
}

[[noreturn]] void report_access(const char *address)
{
    const char *who = open_card != NO_CARD ? "the device" : "the host";
    const Allocation *before = last_from(address);
    auto after = allocations.upper_bound(address);

    if (before && address < before->data + before->bytes) {
        if (open_card != NO_CARD)
            check_owner(*before);
        violation("the host touched device memory at %p", address);
    }
    if (before && address < before->end + GUARD_BYTES / 2)
        violation("%s touched byte %td of an allocation of %zu bytes", who, address - before->data,
                  before->bytes);
    if (after != allocations.end() && address >= after->first - GUARD_BYTES / 2)
        violation("%s touched byte %td of an allocation of %zu bytes", who, address - after->first,
                  after->second.bytes);
    violation("%s touched %p, which is in no allocation: freed, wild, or past shared memory", who,
              address);
}

void on_fault(int number, siginfo_t *info, void *)
{
    const char *address = static_cast<const char *>(info->si_addr);

    if (number == SIGSEGV && (open_card != NO_CARD || memory_is_managed(address)))
        report_access(address);
    if (open_card != NO_CARD) /* The kernels are built to trap on these. */
        violation("a misaligned access, an array index out of bounds or other undefined behaviour");
    sigaction(number, &earlier_actions[number], nullptr);
    if (number == SIGTRAP || info->si_code <= 0) /* These do not come again by themselves. */
        raise(number);
}

void start_once()
{
    struct sigaction action = {};

    if (range)
        return;
    range = map(nullptr, RANGE_BYTES, PROT_NONE);
    range_unused = range + GUARD_BYTES;
    action.sa_sigaction = on_fault;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (int number : {SIGSEGV, SIGILL, SIGTRAP})
        sigaction(number, &action, &earlier_actions[number]);
}

/* Not memcmp, which AddressSanitizer would stop in the margins. */
__attribute__((no_sanitize("address"))) bool is_poison(const char *from, const char *to)
{
    unsigned char all = POISON;

    for (; from < to; from++)
        all &= *from;
    return all == POISON;
}

} // namespace

char *memory_between_guards(size_t bytes)
{
    start_once();
    return map(map(nullptr, bytes + 2 * GUARD_BYTES, PROT_NONE) + GUARD_BYTES, bytes,
               PROT_READ | PROT_WRITE);
}

size_t memory_total_bytes()
{
    long usual = setting_number("STANDIN_MEMORY_MIB", 2048);
    bool is_odd = context_card_is_odd(context_card());

    return (is_odd ? setting_number("STANDIN_ODD_MEMORY_MIB", usual) : usual) << 20;
}

size_t memory_free_bytes()
{
    return memory_total_bytes() - used_bytes[context_card()];
}

void *memory_allocate(Space space, size_t bytes, bool is_portable)
{
    if (bytes > (space == Space::DEVICE ? memory_free_bytes() : RANGE_BYTES))
        return nullptr;
    start_once();

    size_t padded = round_up(bytes, ALIGNMENT);
    size_t mapped = round_up(ALIGNMENT + padded, getpagesize());
    char *end = range_unused + mapped;
    Allocation allocation = {space, range_unused, end - padded,
                             end,   bytes,        is_portable ? NO_CARD : context_card()};

    if (end + GUARD_BYTES > range + RANGE_BYTES)
        return nullptr;
    range_unused = end + GUARD_BYTES;
    used_bytes[allocation.card] += space == Space::DEVICE ? padded : 0;
    map_poison(allocation.pages, mapped);
    ASAN_POISON_MEMORY_REGION(allocation.data - ALIGNMENT, ALIGNMENT);
    ASAN_POISON_MEMORY_REGION(allocation.data + bytes, padded - bytes);
    if (allocation.card != open_card)
        protect(allocation, PROT_NONE);
    allocations[allocation.data] = allocation;
    return allocation.data;
}

bool memory_release(Space space, const void *address)
{
    auto found = allocations.find(static_cast<const char *>(address));

    if (found == allocations.end() || found->second.space != space)
        return false;

    const Allocation &allocation = found->second;

    check_owner(allocation);
    map(allocation.pages, allocation.end - allocation.pages, PROT_NONE);
    used_bytes[allocation.card] -= space == Space::DEVICE ? allocation.end - allocation.data : 0;
    allocations.erase(found);
    return true;
}

size_t memory_release_all()
{
    size_t n = allocations.size();

    while (!allocations.empty()) {
        OnCard owner(std::max(allocations.begin()->second.card, 0));

        memory_release(allocations.begin()->second.space, allocations.begin()->first);
    }
    return n;
}

Space memory_space(const void *address, size_t bytes)
{
    const char *start = static_cast<const char *>(address);
    const Allocation *found = last_from(start);

    if (!found || bytes > found->bytes || size_t(start - found->data) > found->bytes - bytes)
        return Space::OTHER;
    check_owner(*found);
    return found->space;
}

bool memory_is_managed(const void *address)
{
    return range && uintptr_t(address) - uintptr_t(range) < RANGE_BYTES;
}

bool memory_is_pageable(const void *address)
{
    const char *start = static_cast<const char *>(address);
    unsigned char resident;

    if (memory_is_managed(address))
        return false;
    return mincore(const_cast<char *>(start - uintptr_t(start) % getpagesize()), 1, &resident) == 0;
}

void memory_check_margins(const char *culprit)
{
    for (const auto &[data, allocation] : allocations)
        if ((allocation.space == Space::PINNED || allocation.card == open_card) &&
            (!is_poison(data - ALIGNMENT, data) ||
             !is_poison(data + allocation.bytes, allocation.end)))
            violation("%s wrote just outside an allocation of %zu bytes", culprit,
                      allocation.bytes);
}

DeviceAccess::DeviceAccess() : earlier_card(open_card)
{
    open_only(context_card());
}

DeviceAccess::~DeviceAccess()
{
    open_only(earlier_card);
}

} // namespace standin
