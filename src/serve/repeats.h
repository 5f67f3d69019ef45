/* How often each request has come, in a fixed amount of memory. That count gives a request without
 * a seed its seed, so that repeats differ and a second run of the server gives the same set. */
#ifndef ALIGN_SERVE_REPEATS_H
#define ALIGN_SERVE_REPEATS_H

#include <stddef.h>
#include <stdint.h>

struct repeats;

/* It tells MAX_REQUESTS different ones apart. Later ones share one count: their seeds still differ,
 * but depend on the order in which they come. */
struct repeats *repeats_new(size_t max_requests);
void repeats_free(struct repeats *repeats);

/* Counts the request with DIGEST for MODEL. The seed has 53 bits, which any JSON reader keeps. */
uint64_t repeats_next_seed(struct repeats *repeats, const char *model, const char *digest);

#endif
