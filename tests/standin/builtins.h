/* What nvcc gives a kernel, for a host compiler. __shared__ is missing on purpose: dynamic_shared
 * gives memory that can be poisoned and guarded. So are float atomics and the
 * approximate intrinsics, which no reproducible kernel may use. */
#ifndef ALIGN_TESTS_STANDIN_BUILTINS_H
#define ALIGN_TESTS_STANDIN_BUILTINS_H

#include <cstring>
#include <type_traits>

#include "tests/standin/grid.h"
#include "tests/standin/pointers.h"

#define __align__(n) alignas(n)

namespace standin
{

template <class T> struct alignas(2 * sizeof(T)) Vector2 {
    T x, y;
};

template <class T> struct alignas(4 * sizeof(T)) Vector4 {
    T x, y, z, w;
};

template <class Argument> Argument argument_of(void (*kernel)(Argument));

template <auto kernel> constexpr Kernel describe_kernel(const char *name, size_t max_threads)
{
    using Argument = decltype(argument_of(kernel));

    static_assert(sizeof(Argument) <= MAX_ARGUMENT_BYTES);
    return {name, [](const void *argument) { kernel(*static_cast<const Argument *>(argument)); },
            pointer_words<Argument>, sizeof(Argument), max_threads};
}

/* A lane outside the mask has no value to give: the result is poison. */
template <class T> T shuffle(unsigned mask, T value, unsigned source)
{
    struct Request {
        T value, result;
        unsigned source;
    } request = {value, value, source};
    auto exchange = [](void *const requests[]) {
        for (unsigned lane = 0; lane < WARP_LANES; lane++) {
            auto *to = static_cast<Request *>(requests[lane]);

            if (to && requests[to->source])
                to->result = static_cast<Request *>(requests[to->source])->value;
            else if (to)
                memset(&to->result, POISON, sizeof(T));
        }
    };

    static_assert(std::is_arithmetic_v<T>);
    grid_meet_warp(mask, exchange, &request);
    return request.result;
}

/* Gives every lane of MASK the fold of their values. */
template <class T, T fold(T, T)> T reduce(unsigned mask, T value)
{
    auto fold_all = [](void *const requests[]) {
        T *total = nullptr;

        for (unsigned lane = 0; lane < WARP_LANES; lane++) {
            T *own = static_cast<T *>(requests[lane]);

            if (own && total)
                *total = fold(*total, *own);
            total = total ? total : own;
        }
        for (unsigned lane = 0; lane < WARP_LANES; lane++)
            if (requests[lane])
                *static_cast<T *>(requests[lane]) = *total;
    };

    grid_meet_warp(mask, fold_all, &value);
    return value;
}

template <class T> T add(T a, T b)
{
    return a + b;
}

template <class T> T exchange_integer(T *address, T value)
{
    T old = *address;

    static_assert(std::is_integral_v<T>);
    *address = value;
    return old;
}

} // namespace standin

/* See KERNEL. */
#define BOUND_IF(name, n) (__builtin_has_attribute(name, aligned(n)) ? (n) : 0)
#define BOUND_OF(name)                                                                             \
    (BOUND_IF(name, 32) + BOUND_IF(name, 64) + BOUND_IF(name, 128) + BOUND_IF(name, 256) +         \
     BOUND_IF(name, 512) + BOUND_IF(name, 1024))
#define DESCRIBE_KERNEL(name) standin::describe_kernel<::name>(#name, BOUND_OF(::name))

using float2 = standin::Vector2<float>;
using float4 = standin::Vector4<float>;
using int4 = standin::Vector4<int>;
using uint2 = standin::Vector2<unsigned>;
using uint4 = standin::Vector4<unsigned>;

#define DEFINE_MAKE(Vector)                                                                        \
    template <class... T> Vector make_##Vector(T... x)                                             \
    {                                                                                              \
        return {decltype(Vector::x)(x)...};                                                        \
    }
DEFINE_MAKE(float2)
DEFINE_MAKE(float4)
DEFINE_MAKE(uint2)

template <class T> T min(T a, T b)
{
    return b < a ? b : a;
}

template <class T> T max(T a, T b)
{
    return a < b ? b : a;
}

inline void __syncthreads(int line = __builtin_LINE())
{
    standin::grid_meet_block(line);
}

inline void __syncwarp(unsigned mask = ~0U)
{
    standin::reduce<int, standin::add<int>>(mask, 0);
}

template <class T> T __shfl_xor_sync(unsigned mask, T value, unsigned bits, unsigned width = 32)
{
    unsigned lane = standin::grid_lane();

    return standin::shuffle(mask, value, (lane ^ bits) > (lane | (width - 1)) ? lane : lane ^ bits);
}

template <class T> T __shfl_up_sync(unsigned mask, T value, unsigned delta, unsigned width = 32)
{
    unsigned lane = standin::grid_lane();

    return standin::shuffle(mask, value, lane % width < delta ? lane : lane - delta);
}

inline unsigned __ballot_sync(unsigned mask, int vote)
{
    return standin::reduce<unsigned, standin::add>(mask, vote ? 1U << standin::grid_lane() : 0);
}

template <class T> T __reduce_max_sync(unsigned mask, T value)
{
    static_assert(std::is_integral_v<T> && sizeof(T) == 4);
    return standin::reduce<T, max<T>>(mask, value);
}

/* Blocks run one after another. */
inline void __threadfence()
{
}

template <class T> T __ldca(const T *address)
{
    standin::grid_count_read(sizeof(T));
    return *address;
}

inline int __clz(int x)
{
    return x ? __builtin_clz(x) : 32;
}

template <class T> T atomicAdd(T *address, std::common_type_t<T> value)
{
    return standin::exchange_integer<T>(address, *address + value);
}

template <class T> T atomicMax(T *address, std::common_type_t<T> value)
{
    return standin::exchange_integer<T>(address, max(*address, value));
}

#endif
