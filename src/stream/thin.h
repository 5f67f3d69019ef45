/* Removes the repeats from the files that interrupted runs left. A resume copies rows into a new
 * partial file, so without this every interruption would add a copy. */
#ifndef ALIGN_STREAM_THIN_H
#define ALIGN_STREAM_THIN_H

#include "stream/stored.h"

/* Rewrites FILES[N_KEPT], which lies at PATH, without the results that the files before it hold,
 * and removes it if that leaves none. PARTIAL is the output's partial file, which the caller has
 * locked. Every result is in some file at every moment. All the readers need rewinding after. */
int thin_file(struct stored_file *files, size_t n_kept, const char *path, const char *partial,
              struct error *err);

#endif
