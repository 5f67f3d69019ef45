/* The ways in which the families write a tool call. Private to src/chat. */
#ifndef ALIGN_CHAT_CALL_FORMATS_H
#define ALIGN_CHAT_CALL_FORMATS_H

#include "chat/literal.h"
#include "format/json.h"

struct call {
    struct buffer name, arguments; /* the second is a JSON object */
    bool has_short_id;
};

struct call_reader {
    struct cursor cursor;
    const struct json *tools; /* their schemas tell the text "1" from the number */
    struct call *calls;
    size_t n_calls, capacity;
};

struct call_format {
    const char *marker;

    /* Reads what follows the marker, and adds one call or more. After a failure the caller takes
     * back what it did. */
    bool (*read)(struct call_reader *reader);

    bool is_bare;      /* only where the template has such calls, and at the start of the answer */
    bool has_short_id; /* Mistral's templates insist on nine letters and digits */
};

/* Ends with a zeroed one. Several may have the same marker. */
extern const struct call_format call_formats[];

#endif
