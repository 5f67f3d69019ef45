#include "prompt/json_frame.h"

#include <stdbool.h>
#include <string.h>

struct scanner {
    struct text_input *in;
    size_t at;
    size_t max_bytes;
    bool is_one_line;
};

/* From after the opening quote to after the closing one. */
static enum frame_end scan_string(struct scanner *scan)
{
    for (;;) {
        if (scan->at > scan->max_bytes)
            return FRAME_TOO_LARGE;
        if (text_peek(scan->in, scan->at) == TEXT_END)
            return FRAME_BROKEN;
        scan->at += strcspn(text_data(scan->in) + scan->at, "\"\\\n");

        int byte = text_peek(scan->in, scan->at);

        if (byte == '\n')
            return FRAME_OPEN_STRING;
        if (byte == TEXT_END)
            return FRAME_BROKEN;
        scan->at++;
        if (byte == '"')
            return FRAME_CLOSED;
        if (byte == '\\') {
            byte = text_peek(scan->in, scan->at);
            scan->at += byte != '\n' && byte != TEXT_END;
        }
    }
}

/* A number, a literal, or something that is no JSON at all. */
static enum frame_end scan_word(struct scanner *scan)
{
    for (scan->at = 1; scan->at <= scan->max_bytes; scan->at++) {
        int byte = text_peek(scan->in, scan->at);

        if (byte <= ' ' || byte == ',' || byte == ']')
            return FRAME_CLOSED;
    }
    return FRAME_TOO_LARGE;
}

/* Whether a value that starts with BYTE may come after PREVIOUS. */
static bool may_follow(int byte, int previous)
{
    return previous == ':' || previous == ',' || previous == '[' ||
           (previous == '{' && byte == '"');
}

static enum frame_end scan_value(int *deepest, struct scanner *scan, int max_depth)
{
    int depth = 0;
    int previous = ',';

    do {
        int byte = text_peek(scan->in, scan->at);

        if (byte == TEXT_END || byte == '\0' || (byte == '\n' && scan->is_one_line))
            return FRAME_BROKEN;
        if (++scan->at > scan->max_bytes)
            return FRAME_TOO_LARGE;
        if ((byte == '"' || byte == '{' || byte == '[') && !may_follow(byte, previous))
            return FRAME_BROKEN;
        if (byte == '"') {
            enum frame_end end = scan_string(scan);

            if (end != FRAME_CLOSED)
                return end;
        } else if (byte == '{' || byte == '[') {
            if (++depth > *deepest)
                *deepest = depth;
            if (depth > max_depth)
                return FRAME_TOO_DEEP;
        } else if (byte == '}' || byte == ']') {
            depth--;
        }
        if (byte > ' ')
            previous = byte;
    } while (depth > 0);
    return FRAME_CLOSED;
}

struct json_frame json_frame(struct text_input *in, size_t max_bytes, int max_depth,
                             bool is_one_line)
{
    struct scanner scan = {.in = in, .max_bytes = max_bytes, .is_one_line = is_one_line};
    struct json_frame frame = {.end = FRAME_BROKEN};
    int first = text_peek(in, 0);

    if (first == '"' || first == '{' || first == '[')
        frame.end = scan_value(&frame.depth, &scan, max_depth);
    else if (first != TEXT_END)
        frame.end = scan_word(&scan);
    frame.length = scan.at;
    if (frame.length > max_bytes)
        frame.end = FRAME_TOO_LARGE;
    return frame;
}
