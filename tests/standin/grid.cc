#include "tests/standin/grid.h"

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <string>
#include <utility>
#include <vector>

#include "tests/standin/fiber.h"
#include "tests/standin/memory.h"

dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace standin
{

namespace
{

constexpr unsigned MAX_WARPS = MAX_BLOCK_THREADS / WARP_LANES;
constexpr size_t SHARED_ROOM_BYTES = 128 << 10;
constexpr size_t COPY_BYTES = 16;

struct Copy {
    void *to;
    const void *from; /* null for zeros */
    unsigned group;
};

struct Thread {
    Fiber fiber;
    dim3 index;
    unsigned mask; /* these three while it waits for its warp */
    WarpOperation operation;
    void *request;
    std::vector<Copy> copies;
    unsigned n_groups;
    bool must_await;
};

/* A bit for each lane. A live lane that is in neither of the others waits for its block. */
struct Warp {
    unsigned live, ready, meeting;
};

Fiber host;
Thread threads[MAX_BLOCK_THREADS];
Warp warps[MAX_WARPS];

const Kernel *kernel;
const void *argument;
bool reversed, overlaps;
unsigned n_warps, n_warps_passed, current;
char *shared, *shared_end; /* ends where a guard page begins */
size_t n_bytes_read;
int barrier_line;
bool at_barrier;

unsigned in_order(unsigned i, unsigned n)
{
    return reversed ? n - 1 - i : i;
}

/* Does the operation that LEADER waits for, if all its partners have come. */
bool try_meeting(Warp &warp, const Thread *lanes, const Thread &leader)
{
    unsigned members = leader.mask & warp.live;
    void *requests[WARP_LANES] = {};

    if (members & ~warp.meeting)
        return false;
    for (unsigned rest = members; rest; rest &= rest - 1) {
        const Thread &lane = lanes[__builtin_ctz(rest)];

        if (lane.mask != leader.mask || lane.operation != leader.operation)
            return false;
        requests[__builtin_ctz(rest)] = lane.request;
    }
    leader.operation(requests);
    warp.meeting &= ~members;
    warp.ready |= members;
    return true;
}

void hold_a_meeting(Warp &warp, const Thread *lanes)
{
    for (unsigned rest = warp.meeting; rest; rest &= rest - 1)
        if (try_meeting(warp, lanes, lanes[__builtin_ctz(rest)]))
            return;
    violation("lanes %#x of %#x wait for others that went another way", warp.meeting, warp.live);
}

bool release_barrier()
{
    for (unsigned i = 0; i < n_warps; i++)
        warps[i].ready = warps[i].live;
    n_warps_passed = 0;
    return std::exchange(at_barrier, false);
}

/* The fiber to run next, which is the host's once the block is done. */
Fiber *choose_next()
{
    do {
        for (; n_warps_passed < n_warps; n_warps_passed++) {
            unsigned first = in_order(n_warps_passed, n_warps) * WARP_LANES;
            Warp &warp = warps[first / WARP_LANES];

            if (!warp.ready && warp.meeting)
                hold_a_meeting(warp, threads + first);
            if (!warp.ready)
                continue;
            current =
                first + (reversed ? 31 - __builtin_clz(warp.ready) : __builtin_ctz(warp.ready));
            warp.ready &= ~(1U << grid_lane());
            threadIdx = threads[current].index;
            return &threads[current].fiber;
        }
    } while (release_barrier());
    return &host;
}

void give_way(Fiber *from)
{
    Fiber *to = choose_next();

    if (to != from)
        fiber_switch(from, to);
}

void thread_body()
{
    for (Thread &self = threads[current];; give_way(&self.fiber)) {
        self.must_await = overlaps;
        kernel->run(argument);
        if (self.must_await)
            violation("the thread ended without waiting for the kernels before it");
        self.copies.clear();
        warps[current / WARP_LANES].live &= ~(1U << grid_lane());
    }
}

dim3 unflatten(size_t i, dim3 size)
{
    return {unsigned(i % size.x), unsigned(i / size.x % size.y), unsigned(i / size.x / size.y)};
}

void run_block(unsigned n_threads)
{
    for (unsigned i = 0; i < n_warps; i++) {
        unsigned all = ~0U >> (WARP_LANES - std::min(WARP_LANES, n_threads - i * WARP_LANES));

        warps[i] = {all, all, 0};
    }
    memset(shared, POISON, shared_end - shared);
    give_way(&host);
}

} // namespace

void grid_run(Kernel *launched, const Shape &shape, const void *launch_argument)
{
    unsigned n_threads = shape.block.x * shape.block.y * shape.block.z;
    size_t n_blocks = size_t{shape.grid.x} * shape.grid.y * shape.grid.z;

    trace(launched->name);
    if (setting_is("STANDIN_CORRUPT", launched->name))
        return;
    for (unsigned i = 0; i < n_threads; i++) {
        if (!threads[i].fiber.body)
            fiber_create(&threads[i].fiber, thread_body);
        threads[i].index = unflatten(i, shape.block);
    }
    /* Not simply every other launch: a layer's first norm would then always go one way. */
    reversed = setting_is("STANDIN_ORDER", "reverse") || (!setting_is("STANDIN_ORDER", "forward") &&
                                                          __builtin_parity(launched->n_launches++));
    kernel = launched;
    argument = launch_argument;
    gridDim = shape.grid;
    blockDim = shape.block;
    overlaps = shape.overlaps;
    if (!shared_end)
        shared_end = memory_between_guards(SHARED_ROOM_BYTES) + SHARED_ROOM_BYTES;
    shared = shared_end - (shape.dynamic_bytes + COPY_BYTES - 1) / COPY_BYTES * COPY_BYTES;
    n_warps = (n_threads + WARP_LANES - 1) / WARP_LANES;
    for (size_t i = 0; i < n_blocks; i++) {
        blockIdx = unflatten(reversed ? n_blocks - 1 - i : i, gridDim);
        run_block(n_threads);
    }
    kernel = nullptr;
    memory_check_margins(launched->name);
    trace(("read " + std::to_string(std::exchange(n_bytes_read, 0))).c_str());
}

void grid_describe(char *out, size_t size)
{
    out[0] = '\0';
    if (kernel)
        snprintf(out, size, "%s, block (%u, %u, %u), thread (%u, %u, %u): ", kernel->name,
                 blockIdx.x, blockIdx.y, blockIdx.z, threadIdx.x, threadIdx.y, threadIdx.z);
}

unsigned grid_lane()
{
    return current % WARP_LANES;
}

void grid_meet_warp(unsigned mask, WarpOperation operation, void *request)
{
    Thread &self = threads[current];

    if (!(mask >> grid_lane() & 1))
        violation("the mask %#x leaves out the lane that gives it", mask);
    self.mask = mask;
    self.operation = operation;
    self.request = request;
    warps[current / WARP_LANES].meeting |= 1U << grid_lane();
    give_way(&self.fiber);
}

void grid_meet_block(int line)
{
    if (at_barrier && line != barrier_line)
        violation("threads wait at different barriers, on lines %d and %d", barrier_line, line);
    barrier_line = line;
    at_barrier = true;
    give_way(&threads[current].fiber);
}

void grid_await_earlier()
{
    threads[current].must_await = false;
}

char *grid_shared()
{
    return shared;
}

bool grid_is_shared(const void *address, size_t bytes)
{
    return address >= shared && static_cast<const char *>(address) + bytes <= shared_end;
}

void grid_count_read(size_t bytes)
{
    n_bytes_read += bytes;
}

void grid_copy_async(void *to, const void *from, bool wanted)
{
    if (!grid_is_shared(to, COPY_BYTES) ||
        (wanted && memory_space(from, COPY_BYTES) == Space::OTHER))
        violation("cp.async must copy from within an allocation to shared memory");
    if ((uintptr_t(to) | uintptr_t(from)) % COPY_BYTES != 0)
        violation("cp.async from %p to %p is misaligned", from, to);
    grid_count_read(wanted ? COPY_BYTES : 0);
    memset(to, POISON, COPY_BYTES);
    threads[current].copies.push_back({to, wanted ? from : nullptr, threads[current].n_groups});
}

void grid_commit_copies()
{
    threads[current].n_groups++;
}

void grid_wait_copies(unsigned n_groups_left)
{
    Thread &self = threads[current];
    auto copy = self.copies.begin();

    for (; copy != self.copies.end() && self.n_groups - copy->group > n_groups_left; ++copy) {
        if (copy->from)
            memcpy(copy->to, copy->from, COPY_BYTES);
        else
            memset(copy->to, 0, COPY_BYTES);
    }
    self.copies.erase(self.copies.begin(), copy);
}

} // namespace standin
