/* What a step of decoding costs on this device, learnt from the steps that have run:
 *
 *     seconds = fixed * (1 + share * rows)
 *
 * Both numbers drift as the contexts grow and the batch changes, and a timing may be far off on a
 * busy host, so a Kalman filter follows their logarithms. */
#ifndef ALIGN_ENGINE_STEP_COST_H
#define ALIGN_ENGINE_STEP_COST_H

struct step_cost {
    double fixed; /* 0 until a step has been timed */
    double share;
    double fixed_variance, share_variance, covariance;
};

/* SHARE is the first guess. */
struct step_cost step_cost_guess(double share);

void step_cost_learn(struct step_cost *cost, int n_rows, double seconds);

#endif
