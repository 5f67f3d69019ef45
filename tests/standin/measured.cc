/* Runs measured steps of a real tensor core through the stand-in's:
 *
 *     measured f16|bf16 <STEPS
 *
 * A line is k values of a, k of b, then the sum before and after, each an f32 in hex. This prints
 * how many results are the same bits, and how many lines there are. */
#include <cstdio>
#include <iostream>
#include <sstream>
#include <string>
#include <vector>

#include "kernels/math.h"
#include "tests/standin/tensor_core.h"

int main(int argc, char **argv)
{
    using standin::Half;
    Half format = argc > 1 && argv[1] == std::string("f16") ? Half::F16 : Half::BF16;
    int n_same = 0, n_lines = 0;

    for (std::string line; std::getline(std::cin, line); n_lines++) {
        std::istringstream words(line);
        std::vector<float> x;

        for (uint32_t bits; words >> std::hex >> bits;)
            x.push_back(exact_from_bits(bits));
        if (x.size() < 4 || x.size() % 2 != 0)
            return 1;

        size_t depth = x.size() / 2 - 1;
        float sum = x[2 * depth];

        standin::tensor_core_multiply(&sum, &x[0], &x[depth], 1, 1, depth, format);
        n_same += exact_bits(sum) == exact_bits(x.back());
    }
    printf("%d of %d\n", n_same, n_lines);
}
