/* One matrix in the strips that kernels/cpu/kernels.h describes. */
#ifndef ALIGN_CPU_STRIPS_H
#define ALIGN_CPU_STRIPS_H

#include "kernels/cpu/kernels.h"
#include "plan/backend.h"

/* What the operations ask of a matrix's layout. */
struct matrix_use {
    int n_experts; /* or 0 */
    bool paired;   /* strips of the first and of the second half of the outputs alternate */
    bool sparse;   /* its strips have ranges */
};

/* A strip's weights are 0 outside these inputs. */
struct input_range {
    int first, end;
};

/* Experts follow one another, each with its own strips. */
struct packed {
    enum strip_format format;
    struct coding coding; /* if the format is one of codes */
    int n_experts;        /* 1 for a plain matrix */
    int n_in, n_out;      /* of one expert */
    int width, n_strips;  /* likewise; a strip that runs out of outputs is filled up with zeros */
    bool paired;
    size_t strip_bytes;
    char *strips;
    struct input_range *ranges; /* [expert][strip], or NULL */
};

/* All but `strips`. The caller frees `ranges`. */
struct packed strips_lay_out(const struct matrix *matrix, struct matrix_use use, int width,
                             const struct backend_options *options);

/* Reads and packs N_STRIPS of one expert, from FIRST on. Both are multiples of packed_unit. */
int strips_fill(const struct packed *packed, const struct matrix *matrix,
                const struct cpu_kernels *kernels, int expert, int first, int n_strips,
                struct error *err);

/* The weights of one output of a plain matrix: embeddings need no copy of their own. */
void strips_read_row(float *out, const struct packed *packed, const struct cpu_kernels *kernels,
                     int row);

/* How many strips belong together. */
static inline int packed_unit(const struct packed *packed)
{
    return packed->paired ? 2 : 1;
}

static inline int packed_first_output(const struct packed *packed, int strip)
{
    return packed->paired ? strip % 2 * (packed->n_out / 2) + strip / 2 * packed->width
                          : strip * packed->width;
}

/* How many outputs lie from a strip's first to the end of its half, or of the matrix. */
static inline int packed_outputs_left(const struct packed *packed, int strip)
{
    return packed->paired ? packed->n_out / 2 - strip / 2 * packed->width
                          : packed->n_out - strip * packed->width;
}

static inline size_t packed_index(const struct packed *packed, int expert, int strip)
{
    return (size_t)expert * packed->n_strips + strip;
}

static inline char *packed_strip(const struct packed *packed, int expert, int strip)
{
    return packed->strips + packed_index(packed, expert, strip) * packed->strip_bytes;
}

/* The bytes of a strip up to depth K. */
static inline size_t packed_bytes_to(const struct packed *packed, int k)
{
    if (strip_has_codes(packed->format))
        return coding_halves(&packed->coding, k) * 2 * packed->width;
    return strip_slices(packed->format, k) * 4 * packed->width;
}

#endif
