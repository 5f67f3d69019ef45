#include "serve/repeats.h"

#include <endian.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/digest.h"

/* A request's place in the table and its tag are two parts of its digest. */
struct tally {
    uint32_t tag, count; /* a count of 0 is an empty place */
};

struct repeats {
    struct tally *table; /* [n_places] */
    size_t n_places, n_free;
    uint64_t n_others;
};

struct repeats *repeats_new(size_t max_requests)
{
    size_t n_places = max_requests + max_requests / 3 + 1;
    struct repeats repeats = {xreallocarray(NULL, n_places, sizeof(struct tally)), n_places,
                              max_requests};

    /* Unlike calloc this touches the pages, so the process does not seem to grow as they fill. */
    explicit_bzero(repeats.table, n_places * sizeof(struct tally));
    return xmemdup(&repeats, sizeof repeats);
}

void repeats_free(struct repeats *repeats)
{
    if (repeats)
        free(repeats->table);
    free(repeats);
}

static uint64_t count(struct repeats *repeats, uint64_t place, uint32_t tag)
{
    struct tally *tally;

    do
        tally = &repeats->table[place++ % repeats->n_places];
    while (tally->count > 0 && tally->tag != tag);
    if (tally->count == 0 && repeats->n_free == 0)
        return repeats->n_others++;
    repeats->n_free -= tally->count == 0;
    tally->tag = tag;
    return tally->count++;
}

uint64_t repeats_next_seed(struct repeats *repeats, const char *model, const char *digest)
{
    struct digest *key = digest_new(DIGEST_XXH3);
    uint64_t words[DIGEST_MAX_BYTES / sizeof(uint64_t)];

    digest_add_string(key, model);
    digest_add_string(key, digest);
    digest_bytes((unsigned char *)words, key);
    digest_add_u64(key, count(repeats, words[0] >> 1, (uint32_t)words[1]));
    digest_bytes((unsigned char *)words, key);
    digest_free(key);
    return le64toh(words[0]) >> 11;
}
