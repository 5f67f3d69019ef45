#include "job/stop.h"

#include <stdlib.h>

#include "base/alloc.h"

/* Knuth, Morris and Pratt's search for one string, over both texts. */
struct stop_search {
    size_t *fallback; /* [i]: the longest proper border of the first i + 1 bytes */
    size_t n_matched_shown, n_matched_all;
};

static size_t advance(const struct string *stop, const size_t *fallback, size_t n_matched,
                      char byte)
{
    while (n_matched > 0 && stop->text[n_matched] != byte)
        n_matched = fallback[n_matched - 1];
    return n_matched + (stop->text[n_matched] == byte);
}

void stop_init(struct stop_finder *finder, struct string_list list)
{
    *finder = (struct stop_finder){
        .list = list,
        .searches = xcalloc(list.count, sizeof *finder->searches),
    };
    for (size_t i = 0; i < list.count; i++) {
        const struct string *stop = &list.items[i];
        size_t *fallback = xcalloc(stop->length, sizeof *fallback);

        for (size_t j = 1; j < stop->length; j++)
            fallback[j] = advance(stop, fallback, fallback[j - 1], stop->text[j]);
        finder->searches[i].fallback = fallback;
    }
}

void stop_release(struct stop_finder *finder)
{
    for (size_t i = 0; i < finder->list.count; i++)
        free(finder->searches[i].fallback);
    free(finder->searches);
    buffer_free(&finder->text);
    buffer_free(&finder->shown);
    *finder = (struct stop_finder){0};
}

/* How many of the last N bytes, hidden ones counted, are in the text. */
static size_t n_shown_of_last(const struct stop_finder *finder, size_t n)
{
    size_t n_shown = 0;

    for (size_t i = finder->shown.length - n; i < finder->shown.length; i++)
        n_shown += (size_t)finder->shown.data[i];
    return n_shown;
}

static void add_byte(struct stop_finder *finder, char byte, bool hidden)
{
    buffer_append_byte(&finder->shown, (char)!hidden);
    if (!hidden)
        buffer_append_byte(&finder->text, byte);
    for (size_t i = 0; i < finder->list.count; i++) {
        const struct string *stop = &finder->list.items[i];
        struct stop_search *search = &finder->searches[i];

        search->n_matched_all = advance(stop, search->fallback, search->n_matched_all, byte);
        if (!hidden)
            search->n_matched_shown =
                advance(stop, search->fallback, search->n_matched_shown, byte);

        bool in_shown = search->n_matched_shown == stop->length;

        if ((in_shown || search->n_matched_all == stop->length) &&
            (!finder->match || stop->length > finder->match->length)) {
            finder->match = stop;
            finder->match_start = finder->text.length -
                                  (in_shown ? stop->length : n_shown_of_last(finder, stop->length));
        }
    }
}

bool stop_add(struct stop_finder *finder, const char *piece, size_t length, bool hidden)
{
    for (size_t i = 0; i < length && !finder->match; i++)
        add_byte(finder, piece[i], hidden);
    return finder->match != NULL;
}

size_t stop_safe_length(const struct stop_finder *finder)
{
    size_t n_open = 0;

    for (size_t i = 0; i < finder->list.count; i++) {
        const struct stop_search *search = &finder->searches[i];

        n_open = size_max(n_open, search->n_matched_shown);
        n_open = size_max(n_open, n_shown_of_last(finder, search->n_matched_all));
    }
    return finder->text.length - n_open;
}
