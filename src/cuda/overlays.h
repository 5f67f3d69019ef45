/* The overlays that are attached to a program. Their launches differ from step to step, so a step
 * that has rows of one is never recorded. */
#ifndef ALIGN_CUDA_OVERLAYS_H
#define ALIGN_CUDA_OVERLAYS_H

#include "cuda/call.h"

/* As a backend's attach and detach. */
int gpu_overlays_attach(struct program *program, const struct overlay *overlay, struct error *err);
void gpu_overlays_detach(struct program *program, const struct overlay *overlay);

/* Frees the host's memory; the card's goes with the GPU. */
void gpu_overlays_release(struct program *program);

int launch_adapt(const struct call *call);

#endif
