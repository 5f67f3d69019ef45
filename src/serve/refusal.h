/* Why a request gets no answer, in the shape of OpenAI's errors. */
#ifndef ALIGN_SERVE_REFUSAL_H
#define ALIGN_SERVE_REFUSAL_H

#include "base/buffer.h"

enum http_status {
    HTTP_OK = 200,
    HTTP_BAD_REQUEST = 400,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_WRONG_METHOD = 405,
    HTTP_TOO_LARGE = 413,
    HTTP_WRONG_TYPE = 415,
    HTTP_TOO_MANY = 429,
    HTTP_FAILED = 500,
    HTTP_UNAVAILABLE = 503,
};

struct refusal {
    struct error error; /* its status is an http_status */
    char code[32];
    char field[64]; /* of the body; empty if none is to blame */
};

/* Both return -1. The second is a 400 whose message starts with the NAME of the field. */
#define refuse(why, status, code, ...)                                                             \
    (refusal_label(why, code, ""), error_set(&(why)->error, status, __VA_ARGS__))
#define refuse_field(why, name, ...)                                                               \
    (refusal_label(why, "bad_field", name),                                                        \
     error_format(&(why)->error, HTTP_BAD_REQUEST, __VA_ARGS__),                                   \
     error_prefix(&(why)->error, "%s", (why)->field))

void refusal_label(struct refusal *why, const char *code, const char *field);

/* Appends {"error": {...}}. */
void refusal_write(struct buffer *out, const struct refusal *why);

/* The MESSAGE of a bad request or sample, without the "FILE:LINE: " that only a file gives sense.
 */
const char *refusal_cause(const char *message);

#endif
