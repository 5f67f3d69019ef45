/* In double, which holds every product and every sum of cut terms. */
#include "tests/standin/tensor_core.h"

#include <cmath>
#include <cstdint>
#include <cstring>

#include "tests/standin/standin.h"

/* Most of a test's time is spent here, and there is nothing for a sanitizer to find. */
#define UNCHECKED __attribute__((no_sanitize("address", "undefined", "thread")))

/* No vector crosses from one file to another. */
#pragma GCC diagnostic ignored "-Wpsabi"

namespace standin
{
namespace
{

constexpr size_t LANES = 4, TILE_ROWS = 16;
constexpr double LEAST_F32 = 0x1p-126, LEAST_F16 = 0x1p-14; /* that are normal */

using Doubles = double __attribute__((vector_size(8 * LANES)));
using Longs = int64_t __attribute__((vector_size(8 * LANES)));
using Floats = float __attribute__((vector_size(4 * LANES)));
using Ints = int32_t __attribute__((vector_size(4 * LANES)));

struct Factors {
    Doubles values, powers;
};

UNCHECKED inline Doubles larger(Doubles a, Doubles b)
{
    return a > b ? a : b;
}

/* Two to the exponent, which for a subnormal is that of LEAST; 0 for 0. */
UNCHECKED inline Doubles power_of(Doubles x, double least)
{
    Doubles power = larger(Doubles(Longs(x) & 0x7ff0000000000000), Doubles{} + least);

    return x == 0 ? Doubles{} : power;
}

UNCHECKED inline Doubles cut_to_integer(Doubles x)
{
    return __builtin_convertvector(__builtin_convertvector(x, Ints), Doubles);
}

UNCHECKED inline Doubles cut_to_f32(Doubles x)
{
    Doubles normal = Doubles(Longs(x) & ~0x1fffffffL);
    Doubles cut =
        normal * normal < LEAST_F32 * LEAST_F32 ? cut_to_integer(x * 0x1p149) * 0x1p-149 : normal;

    return __builtin_convertvector(__builtin_convertvector(cut, Floats), Doubles);
}

/* The N values at FROM, then zeros. */
UNCHECKED inline Doubles load(const float *from, size_t n)
{
    Floats x = {};

    if (n >= LANES)
        memcpy(&x, from, sizeof x);
    for (size_t i = 0; n < LANES && i < n; i++)
        x[i] = from[i];
    return __builtin_convertvector(x, Doubles);
}

UNCHECKED inline void store(float *to, Doubles values, size_t n)
{
    Floats x = __builtin_convertvector(values, Floats);

    if (n >= LANES)
        memcpy(to, &x, sizeof x);
    for (size_t i = 0; n < LANES && i < n; i++)
        to[i] = x[i];
}

template <size_t DEPTH> struct Unit {
    double fraction; /* two to the count of bits that are kept */
    double least;

    /* LANES columns of the DEPTH rows of MATRIX[N_ROWS][PITCH] from K on, with zeros outside it.
     * Returns the sum of their powers. */
    UNCHECKED double fetch(Factors out[DEPTH], const float *matrix, size_t n_rows, size_t pitch,
                           size_t k, size_t column) const
    {
        Doubles size = {};

        for (size_t i = 0; i < DEPTH; i++) {
            Doubles x = k + i < n_rows ? load(matrix + (k + i) * pitch + column, pitch - column)
                                       : Doubles{};

            out[i] = {x, power_of(x, least)};
            size += out[i].powers;
        }
        return size[0] + size[1] + size[2] + size[3];
    }

    /* One step, of lane ROW of A against each lane of B. */
    UNCHECKED Doubles step(Doubles sum, const Factors a[DEPTH], size_t row,
                           const Factors b[DEPTH]) const
    {
        Doubles largest = larger(power_of(sum, LEAST_F32), Doubles{} + LEAST_F32 * LEAST_F32);
        Doubles plain = sum;

        for (size_t k = 0; k < DEPTH; k++)
            largest = larger(largest, a[k].powers[row] * b[k].powers);

        Doubles scale = fraction / largest;
        Doubles total = cut_to_integer(sum * scale);

        for (size_t k = 0; k < DEPTH; k++) {
            Doubles product = a[k].values[row] * b[k].values;

            plain += product;
            total += cut_to_integer(product * scale);
        }
        return plain - plain == 0 ? cut_to_f32(total / scale) : plain; /* or it is not finite */
    }

    UNCHECKED void multiply(float *sums, const float *a, const float *b, size_t n_rows,
                            size_t n_columns, size_t depth) const
    {
        Factors left[TILE_ROWS / LANES][DEPTH], right[DEPTH];

        for (size_t first = 0; first < n_rows; first += TILE_ROWS) {
            size_t n = n_rows - first < TILE_ROWS ? n_rows - first : TILE_ROWS;

            for (size_t k = 0; k < depth; k += DEPTH) {
                double size = 0;

                for (size_t row = 0; row < n; row += LANES)
                    size += fetch(left[row / LANES], a, depth, n_rows, k, first + row);
                for (size_t column = 0; column < n_columns; column += LANES) {
                    if (size * fetch(right, b, depth, n_columns, k, column) == 0)
                        continue; /* Much of a small model is padding. */
                    for (size_t row = 0; row < n; row++) {
                        float *at = sums + (first + row) * n_columns + column;
                        Doubles sum = load(at, n_columns - column);

                        store(at, step(sum, left[row / LANES], row % LANES, right),
                              n_columns - column);
                    }
                }
            }
        }
    }
};

} // namespace

void tensor_core_multiply(float *sums, const float *a, const float *b, size_t n_rows,
                          size_t n_columns, size_t depth, Half format)
{
    static const bool is_hopper = setting_number("STANDIN_SM", 86) >= 90;
    static const double fraction =
        std::ldexp(1.0, int(setting_number("STANDIN_UNIT_BITS", is_hopper ? 25 : 24)));
    double least = format == Half::F16 ? LEAST_F16 : LEAST_F32;

    if (is_hopper)
        Unit<16>{fraction, least}.multiply(sums, a, b, n_rows, n_columns, depth);
    else
        Unit<8>{fraction, least}.multiply(sums, a, b, n_rows, n_columns, depth);
}

} // namespace standin
