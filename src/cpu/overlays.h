/* The overlays that are attached to a machine, and OP_ADAPT. */
#ifndef ALIGN_CPU_OVERLAYS_H
#define ALIGN_CPU_OVERLAYS_H

#include "cpu/machine.h"

/* As a backend's attach and detach. */
int overlays_attach(struct backend *backend, const struct overlay *overlay, struct error *err);
void overlays_detach(struct backend *backend, const struct overlay *overlay);

void overlays_release(struct machine *machine);

void run_adapt(const struct machine *machine, const struct op *op);

#endif
