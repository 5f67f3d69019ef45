/* A stand-in for NVIDIA's driver, found through LD_LIBRARY_PATH under the unchanged commands. It
 * runs the real kernels as host code, as the least forgiving sm_86 card that the manuals allow.
 * It proves logic, never speed.
 *
 * A call that the real driver would refuse returns that error. What would go unnoticed there, or
 * be undefined, is reported on stderr and ends the process with STANDIN_EXIT_STATUS.
 *
 *   STANDIN_DEVICES=N      the number of cards (1); what one card made, no other may use
 *   STANDIN_ODD_CARD=N     that card is of another model
 *   STANDIN_SM=N           the compute capability that they report (86), which also chooses the
 *                          arithmetic of their tensor cores; see tensor_core.h
 *   STANDIN_UNIT_BITS=N    those keep N bits, at most 29, as a card that we have not met might
 *   STANDIN_VERSION=N      what cuDriverGetVersion reports (that of cuda.h)
 *   STANDIN_MEMORY_MIB=N   the memory of each (2048)
 *   STANDIN_ODD_MEMORY_MIB=N
 *                          that of the odd card, if it differs
 *   STANDIN_ORDER=forward|reverse
 *                          the order of blocks, warps and lanes; otherwise each kernel changes
 *                          its order from one launch to the next
 *   STANDIN_EAGER=1        work runs when it is queued, not as late as a wait allows
 *   STANDIN_BLAS=descending
 *                          cuBLASLt sums in an order that no kernel of ours has
 *   STANDIN_FAIL=NAME[:N]  the Nth call (1) of the function NAME fails; after a wait, all do
 *   STANDIN_CORRUPT=NAME   the kernel NAME does nothing, as in a bad build
 *   STANDIN_TRACE=FILE     the name of each call and of each kernel that runs is appended;
 *                          after a kernel, "read N" for the bytes of its cp.async and __ldca */
#ifndef ALIGN_TESTS_STANDIN_STANDIN_H
#define ALIGN_TESTS_STANDIN_STANDIN_H

#include <cstddef>
#include <cstdint>
#include <mutex>

namespace standin
{

constexpr int STANDIN_EXIT_STATUS = 99;

/* Compute capability 8.6, from the table in the CUDA C++ Programming Guide. */
constexpr unsigned WARP_LANES = 32;
constexpr unsigned MAX_BLOCK_THREADS = 1024;
constexpr size_t DEFAULT_SHARED_BYTES = 48 << 10;
constexpr size_t MAX_SHARED_BYTES = 99 << 10;
constexpr size_t MAX_ARGUMENT_BYTES = 4096;

/* NaN in every float format, and -1 as an index. */
constexpr int POISON = 0xff;

/* Says what went wrong, and in which thread of which kernel if one is running. */
[[noreturn]] void violation(const char *format, ...) __attribute__((format(printf, 1, 2)));

long setting_number(const char *name, long otherwise);
bool setting_is(const char *name, const char *value);
void trace(const char *name);

/* Whether STANDIN_FAIL names a call that gives something back, which is then bound to leak. */
bool a_release_was_failed();

/* Opens every exported function: one runs at a time. */
class Call
{
  public:
    explicit Call(const char *function);
    const char *name;
    bool must_fail;

  private:
    std::lock_guard<std::recursive_mutex> lock;
};

} // namespace standin

#endif
