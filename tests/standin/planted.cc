/* Kernels and host code with one fault each, to show that the stand-in catches it:
 *
 *     planted CASE [N]
 *
 * prints the first word of device memory afterwards. tests/standin.bats says what to expect. */
#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <map>
#include <string>
#include <thread>

#include "tests/standin/ptx_twin.h"

constexpr int N_WORDS = 63; /* one short of the guard page */

struct Arguments {
    int *words;
    int n;
    struct {
        int *pointers[2];
        uint32_t halves[2];
    } unused;
};

KERNEL(64, 1) write_word(const Arguments a)
{
    a.words[a.n] = 7;
}

KERNEL(64, 1) read_word(const Arguments a)
{
    a.words[0] = a.words[a.n];
}

KERNEL(64, 1) read_four(const Arguments a)
{
    a.words[0] = reinterpret_cast<const int4 *>(a.words + a.n)->w;
}

KERNEL(64, 1) write_shared(const Arguments a)
{
    reinterpret_cast<volatile int *>(dynamic_shared())[a.n] = 7;
}

/* The last thread hands a 7 to the first, with a barrier if N. */
KERNEL(64, 1) hand_over(const Arguments a)
{
    int *shared = reinterpret_cast<int *>(dynamic_shared());

    if (threadIdx.x == blockDim.x - 1)
        *shared = 7;
    if (a.n)
        __syncthreads();
    if (threadIdx.x == 0)
        a.words[0] = *shared;
}

KERNEL(64, 1) split_barrier(const Arguments)
{
    if (threadIdx.x < 32) {
        __syncthreads();
        return;
    }
    __syncthreads();
}

KERNEL(64, 1) split_shuffle(const Arguments a)
{
    if (threadIdx.x < 16)
        a.words[0] = __shfl_xor_sync(~0U, 1, 1);
    __syncthreads();
}

/* Reads the newer of two groups of copies, having waited for both if N. */
KERNEL(64, 1) copy_in_groups(const Arguments a)
{
    int *shared = reinterpret_cast<int *>(dynamic_shared());

    if (threadIdx.x > 0)
        return;
    a.words[4] = 7;
    for (int group = 0; group < 2; group++) {
        copy_async(shared + 4 * group, a.words + 4 * group, true);
        copy_commit();
    }
    a.n ? copy_wait<0>() : copy_wait<1>();
    a.words[0] = shared[4];
}

/* Counts the wrong results of ldmatrix and mma on A[m][k] = m + k and B[k][n] = k - n. */
KERNEL(32, 1) multiply(const Arguments a)
{
    auto *tiles = reinterpret_cast<uint16_t(*)[16][16]>(dynamic_shared());
    int lane = int(threadIdx.x);
    uint32_t left[4], right[4];
    float sums[4] = {};

    for (int i = lane; i < 256; i += 32) {
        tiles[0][i / 16][i % 16] = exact_to_bf16(float(i / 16 + i % 16));
        tiles[1][i / 16][i % 16] = exact_to_bf16(float(i / 16 - i % 16));
    }
    a.words[0] = 0;
    __syncwarp();
    load_matrices(left, &tiles[0][lane % 16][lane / 16 * 8]);
    load_matrices_transposed(right, &tiles[1][lane % 16][lane / 16 * 8]);
    mma_bf16(sums, left, right[0], right[1]);
    for (int i = 0; i < 4; i++) {
        int m = lane / 4 + i / 2 * 8, n = lane % 4 * 2 + i % 2;

        a.words[0] += sums[i] != float(1240 + 120 * (m - n) - 16 * m * n);
    }
}

const standin::Kernel standin::kernels[] = {
    DESCRIBE_KERNEL(write_word),    DESCRIBE_KERNEL(read_word),
    DESCRIBE_KERNEL(read_four),     DESCRIBE_KERNEL(write_shared),
    DESCRIBE_KERNEL(hand_over),     DESCRIBE_KERNEL(split_barrier),
    DESCRIBE_KERNEL(split_shuffle), DESCRIBE_KERNEL(copy_in_groups),
    DESCRIBE_KERNEL(multiply),      {},
};

static CUmodule module;
static CUstream stream;
static CUdeviceptr device;
static int *pinned;
static int n;
static decltype(Arguments::unused) unused;

alignas(8) static const uint32_t fatbin = 0xba55ed50;

static void check(CUresult result)
{
    const char *name;

    if (result == CUDA_SUCCESS)
        return;
    cuGetErrorName(result, &name);
    puts(name);
    exit(1);
}

static void launch(const char *name, unsigned n_threads, unsigned shared_bytes, bool overlaps)
{
    Arguments arguments = {reinterpret_cast<int *>(device), n, unused};
    void *parameters[] = {&arguments};
    CUlaunchAttribute overlap = {CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
    CUlaunchConfig config = {1, 1, 1, n_threads, 1, 1, shared_bytes, stream, &overlap, 1};
    CUfunction function;

    overlap.value.programmaticStreamSerializationAllowed = overlaps;
    check(cuModuleGetFunction(&function, module, name));
    check(cuLaunchKernelEx(&config, function, parameters, nullptr));
}

static void launch(const char *name)
{
    launch(name, name == std::string("multiply") ? 32 : 64, 1024, false);
}

static void print_first_word()
{
    check(cuMemcpyDtoHAsync(pinned, device, sizeof *pinned, stream));
    check(cuStreamSynchronize(stream));
    printf("%d\n", *pinned);
}

static void read_before_waiting()
{
    *pinned = 0;
    launch("write_word");
    check(cuMemcpyDtoHAsync(pinned, device, sizeof *pinned, stream));
    printf("%d\n", *pinned);
}

static void reuse_before_waiting()
{
    *pinned = 7;
    check(cuMemcpyHtoDAsync(device, pinned, sizeof *pinned, stream));
    *pinned = 8;
}

static void free_before_waiting()
{
    launch("write_word");
    check(cuMemFree(device));
    check(cuStreamSynchronize(stream));
}

/* Prints the first word before the replay. N chooses something to do that a capture forbids. */
static void capture()
{
    CUgraph graph;
    CUgraphExec executable;
    int mistake = n;

    n = 0;
    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    launch("write_word");
    if (mistake == 1)
        cuStreamSynchronize(stream);
    if (mistake == 2)
        cuMemAlloc(&device, 1);
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiate(&executable, graph, 0));
    print_first_word();
    check(cuGraphLaunch(executable, stream));
}

/* Two counts side by side, such as a format and a width, may spell any address. */
static void spell_host_address()
{
    const int *address = &n;

    memcpy(unused.halves, static_cast<const void *>(&address), sizeof unused.halves);
    launch("write_word");
}

/* From here on `module` and `stream` are card 1's. Returns card 0's stream. */
static CUstream enter_second_card()
{
    CUstream first = stream;
    CUcontext context;

    check(cuDevicePrimaryCtxRetain(&context, 1));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, &fatbin));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    return first;
}

static void foreign_graph()
{
    CUgraph graph;
    CUgraphExec executable;

    check(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL));
    check(cuStreamEndCapture(stream, &graph));
    check(cuGraphInstantiate(&executable, graph, 0));
    enter_second_card();
    check(cuGraphLaunch(executable, stream));
}

/* Card 0 hands a 7 to card 1, which waits for it if N. */
static void between_cards()
{
    bool waits = n;
    CUevent filled;

    n = 0;
    check(cuMemHostAlloc(reinterpret_cast<void **>(&pinned), sizeof *pinned,
                         CU_MEMHOSTALLOC_PORTABLE));
    check(cuEventCreate(&filled, CU_EVENT_DISABLE_TIMING));
    launch("write_word");
    check(cuMemcpyDtoHAsync(pinned, device, sizeof *pinned, stream));
    check(cuEventRecord(filled, stream));
    enter_second_card();
    check(cuMemAlloc(&device, sizeof *pinned));
    if (waits)
        check(cuStreamWaitEvent(stream, filled, 0));
    check(cuMemcpyHtoDAsync(device, pinned, sizeof *pinned, stream));
}

static const std::map<std::string, void (*)()> host_cases = {
    {"host_read", [] { printf("%d\n", *reinterpret_cast<int *>(device)); }},
    {"host_pointer", [] { device = CUdeviceptr(&n), launch("write_word"); }},
    {"nested_host_pointer", [] { unused.pointers[1] = &n, launch("write_word"); }},
    {"spell_host_address", spell_host_address},
    {"long_fill", [] { check(cuMemsetD8Async(device, 0, n, stream)); }},
    {"threads", [] { launch("write_word", n, 0, false); }},
    {"shared_bytes", [] { launch("split_barrier", 32, n, false); }},
    {"overlap", [] { launch("write_word", 32, 0, true); }},
    {"other_thread", [] { std::thread([] { check(cuStreamSynchronize(stream)); }).join(); }},
    {"leak", [] { check(cuDevicePrimaryCtxRelease(0)); }},
    {"read_before_waiting", read_before_waiting},
    {"reuse_before_waiting", reuse_before_waiting},
    {"free_before_waiting", free_before_waiting},
    {"capture", capture},
    {"foreign_memory",
     [] { enter_second_card(), launch("write_word"), cuStreamSynchronize(stream); }},
    {"foreign_fill", [] { enter_second_card(), cuMemsetD8Async(device, 0, 1, stream); }},
    {"foreign_free", [] { enter_second_card(), cuMemFree(device); }},
    {"foreign_pinned", [] { enter_second_card(), cuMemAlloc(&device, sizeof *pinned); }},
    {"foreign_stream", [] { cuStreamSynchronize(enter_second_card()); }},
    {"foreign_graph", foreign_graph},
    {"between_cards", between_cards},
};

int main(int argc, char **argv)
{
    CUcontext context;

    if (argc < 2)
        return 2;
    n = argc > 2 ? atoi(argv[2]) : 0;
    check(cuInit(0));
    check(cuDevicePrimaryCtxRetain(&context, 0));
    check(cuCtxSetCurrent(context));
    check(cuModuleLoadData(&module, &fatbin));
    check(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    check(cuMemAlloc(&device, N_WORDS * sizeof(int)));
    check(cuMemHostAlloc(reinterpret_cast<void **>(&pinned), sizeof *pinned, 0));
    if (host_cases.count(argv[1]))
        host_cases.at(argv[1])();
    else
        launch(argv[1]);
    print_first_word();
    return 0;
}
