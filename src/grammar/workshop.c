#include "grammar/workshop.h"

#include <stdlib.h>

enum {
    MAX_STEPS = 1 << 27
};

bool workshop_fail(struct workshop *shop, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);

    char *message = xvasprintf(format, arguments);

    va_end(arguments);
    if (!shop->failed)
        error_format(shop->err, STATUS_DATA, "%s", message);
    shop->failed = true;
    free(message);
    return false;
}

bool workshop_spend(struct workshop *shop, size_t n_steps)
{
    shop->n_spent += n_steps;
    if (shop->n_spent > MAX_STEPS && !shop->failed)
        workshop_fail(shop, "its automaton would be too large; lower its counts and lengths, or "
                            "give it fewer alternatives");
    return !shop->failed;
}

void *workshop_array(struct workshop *shop, size_t count, size_t size)
{
    workshop_spend(shop, count * size);
    return arena_array(&shop->arena, count, size);
}
