/* What a real tensor core computes from 16-bit factors and an f32 sum. It takes 8 products in a
 * step and keeps 24 bits below the largest term's exponent, or from sm_90 on 16 and 25.
 *
 * A product is exact, and its exponent is the sum of its factors'. Each term of a step, the sum so
 * far among them, is cut toward zero to those bits. They are added exactly, and the result is cut
 * toward zero to an f32. tests/outside/tensor-cores.bats holds this against real cards. */
#ifndef ALIGN_TESTS_STANDIN_TENSOR_CORE_H
#define ALIGN_TESTS_STANDIN_TENSOR_CORE_H

#include <cstddef>

namespace standin
{

enum class Half {
    F16,
    BF16
};

/* Adds to SUMS[n_rows][n_columns] the products of A[depth][n_rows] and B[depth][n_columns], whose
 * values are those of FORMAT, in steps over k, ascending. */
void tensor_core_multiply(float *sums, const float *a, const float *b, size_t n_rows,
                          size_t n_columns, size_t depth, Half format);

} // namespace standin

#endif
