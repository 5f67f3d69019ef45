/* Finds where a JSON value ends while its text is still arriving.
 *
 * It follows only strings and brackets, and leaves the verdict to json_parse.  It stops as soon
 * as the text can no longer be one value, so a record that was cut short holds back two of the
 * lines after it at most. */
#ifndef ALIGN_PROMPT_JSON_FRAME_H
#define ALIGN_PROMPT_JSON_FRAME_H

#include <stdbool.h>
#include <stddef.h>

#include "prompt/text_input.h"

enum frame_end {
    FRAME_CLOSED,      /* the quotes and brackets balance */
    FRAME_OPEN_STRING, /* the line ended inside a string */
    FRAME_BROKEN,      /* the text ended, or a value began where none can */
    FRAME_TOO_DEEP,
    FRAME_TOO_LARGE,
};

struct json_frame {
    enum frame_end end;
    size_t length; /* of the text to give to json_parse */
    int depth;     /* the deepest nesting seen */
};

/* Frames the value at the start of IN, and consumes nothing.  One that IS_ONE_LINE is broken by
 * the end of that line. */
struct json_frame json_frame(struct text_input *in, size_t max_bytes, int max_depth,
                             bool is_one_line);

#endif
