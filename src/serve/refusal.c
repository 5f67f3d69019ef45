#include "serve/refusal.h"

#include <stdio.h>
#include <string.h>

#include "format/json_writer.h"

void refusal_label(struct refusal *why, const char *code, const char *field)
{
    snprintf(why->code, sizeof why->code, "%s", code);
    snprintf(why->field, sizeof why->field, "%s", field);
}

static const char *type_of(int status)
{
    return status == HTTP_UNAUTHORIZED ? "authentication_error"
           : status == HTTP_TOO_MANY   ? "rate_limit_error"
           : status >= HTTP_FAILED     ? "server_error"
                                       : "invalid_request_error";
}

void refusal_write(struct buffer *out, const struct refusal *why)
{
    json_begin_object(out);
    json_member_object(out, "error");
    json_member_string(out, "message", why->error.message);
    json_member_string(out, "type", type_of(why->error.status));
    json_member_string(out, "param", why->field[0] ? why->field : NULL);
    json_member_string(out, "code", why->code);
    json_end_object(out);
    json_end_object(out);
}

const char *refusal_cause(const char *message)
{
    return strstr(message, ": ") + 2;
}
