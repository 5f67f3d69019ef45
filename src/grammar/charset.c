#include "grammar/charset.h"

#include <stdlib.h>
#include <string.h>
#include <utf8proc.h>

struct charset charset_range(struct workshop *shop, int32_t first, int32_t last)
{
    struct range *range = workshop_array(shop, 1, sizeof *range);

    *range = (struct range){first, last};
    return (struct charset){range, 1};
}

/* NEXT starts no sooner than the last of RANGES does. */
static void append(struct range *ranges, size_t *count, struct range next)
{
    if (*count == 0 || next.first > ranges[*count - 1].last + 1)
        ranges[(*count)++] = next;
    else if (next.last > ranges[*count - 1].last)
        ranges[*count - 1].last = next.last;
}

struct charset charset_union(struct workshop *shop, struct charset a, struct charset b)
{
    struct range *ranges = workshop_array(shop, a.count + b.count, sizeof *ranges);
    size_t count = 0;

    for (size_t i = 0, j = 0; i < a.count || j < b.count;) {
        bool from_a = j == b.count || (i < a.count && a.ranges[i].first < b.ranges[j].first);

        append(ranges, &count, from_a ? a.ranges[i++] : b.ranges[j++]);
    }
    return (struct charset){ranges, count};
}

struct charset charset_invert(struct workshop *shop, struct charset set)
{
    struct range *ranges = workshop_array(shop, set.count + 1, sizeof *ranges);
    size_t count = 0;

    for (size_t i = 0; i <= set.count; i++) {
        struct range gap = {i == 0 ? 0 : set.ranges[i - 1].last + 1,
                            i == set.count ? MAX_CHARACTER : set.ranges[i].first - 1};

        if (gap.first <= gap.last)
            ranges[count++] = gap;
    }
    return (struct charset){ranges, count};
}

struct charset charset_intersect(struct workshop *shop, struct charset a, struct charset b)
{
    return charset_invert(shop,
                          charset_union(shop, charset_invert(shop, a), charset_invert(shop, b)));
}

static bool is_among(const char *category, const char *names)
{
    for (const char *name = names; *name; name += strspn(name, " ")) {
        size_t length = strcspn(name, " ");

        if (length <= 2 && strncmp(category, name, length) == 0)
            return true;
        name += length;
    }
    return false;
}

struct charset charset_of_categories(struct workshop *shop, const char *names)
{
    struct range *ranges = NULL;
    size_t count = 0, capacity = 0;
    int category = -1;
    bool is_wanted = false;

    if (!workshop_spend(shop, 2 * MAX_CHARACTER))
        return (struct charset){0};
    for (int32_t character = 0; character <= MAX_CHARACTER; character++) {
        if ((int)utf8proc_category(character) != category) {
            category = (int)utf8proc_category(character);
            is_wanted = is_among(utf8proc_category_string(character), names);
            ARRAY_GROW(ranges, capacity, count + 1);
        }
        if (is_wanted)
            append(ranges, &count, (struct range){character, character});
    }

    struct charset set = charset_union(shop, (struct charset){ranges, count}, (struct charset){0});

    free(ranges);
    return set;
}

bool charset_has(struct charset set, int32_t character)
{
    size_t low = 0, high = set.count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (set.ranges[middle].last < character)
            low = middle + 1;
        else
            high = middle;
    }
    return low < set.count && set.ranges[low].first <= character;
}
