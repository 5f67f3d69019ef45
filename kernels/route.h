/* The terms in which a token's experts are chosen and weighed; see op_route in src/plan/plan.h. */
#ifndef ALIGN_KERNELS_ROUTE_H
#define ALIGN_KERNELS_ROUTE_H

#include <stdbool.h>

#include "kernels/math.h"

/* Keeps the sum of the winners' scores above 0. */
#define ROUTE_TINY 1e-20F

/* A NaN would lose every comparison, and so go unnoticed. */
EXACT_FN float route_rank(float key)
{
    return key <= INFINITY ? key : INFINITY;
}

/* BIAS counts only under SIGMOID. */
EXACT_FN float route_key(float logit, bool sigmoid, float bias)
{
    return route_rank(sigmoid ? exact_sigmoid(logit) + bias : logit);
}

/* Whether expert or group A wins against B. */
EXACT_FN bool route_beats(float key_a, int a, float key_b, int b)
{
    return key_a > key_b || (key_a == key_b && a < b);
}

EXACT_FN float route_score(float logit, bool sigmoid, float greatest_key)
{
    return sigmoid ? exact_sigmoid(logit) : exact_exp(logit - greatest_key);
}

#endif
