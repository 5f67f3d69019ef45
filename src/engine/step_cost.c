#include "engine/step_cost.h"

#include <math.h>

/* Variances, of logarithms. */
#define TIMING_NOISE 0.02
#define FIXED_DRIFT 1e-3
#define SHARE_DRIFT 1e-3
#define FIRST_DOUBT 1.0

#define MAX_SURPRISE 0.4 /* a timing counts as no further off than this */
#define MIN_SHARE 1e-4
#define MAX_SHARE 4.0

struct step_cost step_cost_guess(double share)
{
    return (struct step_cost){0, share, FIRST_DOUBT, FIRST_DOUBT};
}

void step_cost_learn(struct step_cost *cost, int n_rows, double seconds)
{
    double growth = 1 + cost->share * n_rows;

    if (!(seconds > 0))
        return;
    if (cost->fixed == 0)
        cost->fixed = seconds / growth;
    cost->fixed_variance += FIXED_DRIFT;
    cost->share_variance = fmin(cost->share_variance + SHARE_DRIFT, FIRST_DOUBT);

    double slope = (growth - 1) / growth; /* of the time's logarithm, by the share's */
    double with_fixed = cost->fixed_variance + slope * cost->covariance;
    double with_share = cost->covariance + slope * cost->share_variance;
    double variance = with_fixed + slope * with_share + TIMING_NOISE;
    double surprise =
        fmax(-MAX_SURPRISE, fmin(log(seconds / (cost->fixed * growth)), MAX_SURPRISE));

    cost->fixed *= exp(surprise * with_fixed / variance);
    cost->share =
        fmax(MIN_SHARE, fmin(cost->share * exp(surprise * with_share / variance), MAX_SHARE));
    cost->fixed_variance -= with_fixed * with_fixed / variance;
    cost->share_variance -= with_share * with_share / variance;
    cost->covariance -= with_fixed * with_share / variance;
}
