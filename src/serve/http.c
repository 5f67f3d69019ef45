/* Requests and replies, through libmicrohttpd. */
#include "serve/http.h"

#include <inttypes.h>
#include <microhttpd.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include "serve/reply.h"

enum {
    SPARE_CONNECTIONS = 1024, /* beyond the queue, so that a full one can still say so */
    STREAM_BLOCK_BYTES = 16 << 10,
};

struct visit {
    const struct http *http;
    struct MHD_Connection *connection;
    struct exchange exchange;
    struct buffer body;
    uint64_t n_body_bytes; /* that have come, kept or not */
    size_t n_sent;         /* of the exchange's reply, which holds the events of a stream */
    bool is_over;          /* its call */
};

static const char *header(const struct visit *visit, const char *name)
{
    return MHD_lookup_connection_value(visit->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result respond(const struct visit *visit, int status, const char *content_type,
                               struct MHD_Response *response)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, content_type);
    MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == HTTP_UNAUTHORIZED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
    if (status == HTTP_WRONG_METHOD)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, visit->exchange.route->method);
    if (status == HTTP_TOO_MANY)
        MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");

    enum MHD_Result result = MHD_queue_response(visit->connection, (unsigned)status, response);

    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_reply(struct visit *visit, int status, const char *content_type)
{
    struct buffer *reply = &visit->exchange.reply;

    if (!content_type)
        buffer_append_byte(reply, '\n');
    return respond(
        visit, status, content_type ? content_type : "application/json",
        MHD_create_response_from_buffer(reply->length, reply->data, MHD_RESPMEM_PERSISTENT));
}

static enum MHD_Result send_refusal(struct visit *visit, const struct refusal *why)
{
    buffer_clear(&visit->exchange.reply);
    refusal_write(&visit->exchange.reply, why);
    return send_reply(visit, why->error.status, NULL);
}

/* A connection is not idle while it waits for the server. */
static void set_busy(const struct visit *visit, bool is_busy)
{
    MHD_set_connection_option(visit->connection, MHD_CONNECTION_OPTION_TIMEOUT,
                              is_busy ? 0U : (unsigned)visit->http->options->idle_seconds);
}

static bool has_hung_up(const struct visit *visit)
{
    const union MHD_ConnectionInfo *info =
        MHD_get_connection_info(visit->connection, MHD_CONNECTION_INFO_CONNECTION_FD);

    return poll(&(struct pollfd){info->connect_fd, POLLRDHUP}, 1, 0) > 0;
}

/* Waits until the call has something to send, or has failed. False if the client has gone. */
static bool follow_call(struct visit *visit)
{
    struct exchange *exchange = &visit->exchange;
    struct call *call = exchange->call;

    set_busy(visit, true);
    while (!visit->is_over && exchange->reply.length == 0) {
        visit->is_over = desk_wait(exchange->server->desk, call);
        if (!visit->is_over && has_hung_up(visit))
            return false;
        if (call->body.stream)
            reply_write_events(&exchange->reply, call, visit->is_over);
        else if (visit->is_over && !call->failure.error.status)
            reply_write(&exchange->reply, call);
    }
    set_busy(visit, false);
    return true;
}

static ssize_t read_events(void *context, uint64_t position, char *out, size_t room)
{
    struct visit *visit = context;
    struct buffer *events = &visit->exchange.reply;

    (void)position;
    if (visit->n_sent == events->length) {
        if (visit->is_over)
            return MHD_CONTENT_READER_END_OF_STREAM;
        buffer_clear(events);
        visit->n_sent = 0;
        if (!follow_call(visit))
            return MHD_CONTENT_READER_END_WITH_ERROR;
    }

    size_t size = size_min(room, events->length - visit->n_sent);

    memcpy(out, events->data + visit->n_sent, size);
    visit->n_sent += size;
    return (ssize_t)size;
}

static enum MHD_Result answer(struct visit *visit)
{
    struct exchange *exchange = &visit->exchange;

    exchange->mode = MHD_lookup_connection_value(visit->connection, MHD_GET_ARGUMENT_KIND, "mode");
    set_busy(visit, true);

    int result = exchange_answer(exchange, &visit->body);

    set_busy(visit, false);
    buffer_free(&visit->body);
    if (result < 0)
        return send_refusal(visit, &exchange->why);
    if (exchange->call && exchange->call->body.stream)
        return respond(visit, HTTP_OK, "text/event-stream",
                       MHD_create_response_from_callback(MHD_SIZE_UNKNOWN, STREAM_BLOCK_BYTES,
                                                         read_events, visit, NULL));
    if (exchange->call && !follow_call(visit))
        return MHD_NO;
    if (exchange->call && exchange->call->failure.error.status)
        return send_refusal(visit, &exchange->call->failure);
    return send_reply(visit, HTTP_OK, exchange->route->content_type);
}

static int check_size(struct visit *visit, uint64_t n_bytes)
{
    uint64_t max_body = visit->http->options->max_body;

    if (n_bytes <= max_body)
        return 0;
    return refuse(&visit->exchange.why, HTTP_TOO_LARGE, "body_too_large",
                  "the body may have %" PRIu64 " bytes at most (--max-body)", max_body);
}

/* A client that sends its whole body before it reads would lose a refusal that closes the
 * connection at once. So the body of a refused request is read and dropped, up to this size. */
static bool is_worth_reading(const struct visit *visit, uint64_t n_bytes)
{
    return n_bytes <= visit->http->options->max_body + ((uint64_t)256 << 20);
}

static enum MHD_Result read_head(struct visit *visit, const char *method, const char *path)
{
    struct exchange *exchange = &visit->exchange;
    const char *length = header(visit, MHD_HTTP_HEADER_CONTENT_LENGTH);
    uint64_t n_bytes = length ? strtoull(length, NULL, 10) : 0;
    bool has_body = n_bytes > 0 || header(visit, MHD_HTTP_HEADER_TRANSFER_ENCODING);
    const struct access_headers headers = {
        header(visit, MHD_HTTP_HEADER_AUTHORIZATION),
        header(visit, MHD_HTTP_HEADER_HOST),
        header(visit, MHD_HTTP_HEADER_ORIGIN),
        header(visit, "Sec-Fetch-Site"),
        has_body ? header(visit, MHD_HTTP_HEADER_CONTENT_TYPE) : NULL,
    };

    if (access_check(&visit->http->options->access, &headers, &exchange->why) == 0 &&
        exchange_route(exchange, method, path) == 0 && check_size(visit, n_bytes) == 0)
        return MHD_YES;
    if (header(visit, MHD_HTTP_HEADER_EXPECT) || !is_worth_reading(visit, n_bytes))
        return send_refusal(visit, &exchange->why);
    return MHD_YES;
}

static enum MHD_Result read_body(struct visit *visit, const char *data, size_t size)
{
    visit->n_body_bytes += size;
    if (!visit->exchange.why.error.status && check_size(visit, visit->n_body_bytes) == 0)
        buffer_append(&visit->body, data, size);
    return is_worth_reading(visit, visit->n_body_bytes) ? MHD_YES : MHD_NO;
}

/* Called for the head, for each part of the body, and once more at its end. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *size, void **state)
{
    const struct http *http = context;
    struct visit *visit = *state;
    size_t n_new = *size;

    (void)version;
    if (!visit) {
        *state = xmemdup(&(struct visit){http, connection, {http->server}}, sizeof *visit);
        return read_head(*state, method, path);
    }
    *size = 0;
    if (n_new > 0)
        return read_body(visit, data, n_new);
    return visit->exchange.why.error.status ? send_refusal(visit, &visit->exchange.why)
                                            : answer(visit);
}

static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason)
{
    struct visit *visit = *state;

    (void)context, (void)connection, (void)reason;
    if (!visit)
        return;
    exchange_release(&visit->exchange);
    buffer_free(&visit->body);
    free(visit);
    *state = NULL;
}

/* The usual soft limit of 1024 is less than the connections that are allowed. */
static void allow_more_files(void)
{
    struct rlimit limit = {0};

    getrlimit(RLIMIT_NOFILE, &limit);
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

int http_start(struct http *http, struct server *server, struct error *err)
{
    unsigned flags = MHD_USE_THREAD_PER_CONNECTION | MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC;

    allow_more_files();
    http->server = server;
    http->daemon = MHD_start_daemon(
        flags, 0, NULL, NULL, on_request, http, MHD_OPTION_LISTEN_SOCKET, http->socket,
        MHD_OPTION_CONNECTION_LIMIT, (unsigned)server->options->max_queue + SPARE_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)http->options->idle_seconds,
        MHD_OPTION_NOTIFY_COMPLETED, on_end, NULL, MHD_OPTION_END);
    return http->daemon ? 0 : error_errno(err, STATUS_UNAVAILABLE, "cannot start the HTTP server");
}

void http_close(struct http *http)
{
    if (http->daemon)
        MHD_stop_daemon(http->daemon);
    else if (http->url && !http->server)
        close(http->socket);
    free(http->url);
}
