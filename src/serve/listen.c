/* The listening socket. */
#include <netdb.h>
#include <unistd.h>

#include "serve/http.h"

static bool is_loopback(const struct sockaddr *address)
{
    if (address->sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *)address)->sin6_addr);
    return ntohl(((const struct sockaddr_in *)address)->sin_addr.s_addr) >> 24 == IN_LOOPBACKNET;
}

static char *url_of(int socket)
{
    struct sockaddr_storage address = {0};
    socklen_t size = sizeof address;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";

    getsockname(socket, (struct sockaddr *)&address, &size);
    getnameinfo((struct sockaddr *)&address, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    return address.ss_family == AF_INET6 ? xasprintf("http://[%s]:%s", host, port)
                                         : xasprintf("http://%s:%s", host, port);
}

static int listen_at(struct http *http, const struct addrinfo *address, struct error *err)
{
    const struct http_options *options = http->options;
    const int yes = 1;

    if (!options->access.key && !options->no_api_key && !is_loopback(address->ai_addr))
        return error_set(
            err, STATUS_USAGE,
            "--host %s lets other machines in; set ALIGN_API_KEY, or give --no-api-key",
            options->access.host);

    int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);

    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof yes) < 0 ||
        bind(fd, address->ai_addr, address->ai_addrlen) < 0 || listen(fd, SOMAXCONN) < 0) {
        error_format_errno(err, STATUS_UNAVAILABLE, "cannot listen on %s, port %d",
                           options->access.host, options->port);
        if (fd >= 0)
            close(fd);
        return -1;
    }
    http->socket = fd;
    http->url = url_of(fd);
    return 0;
}

int http_listen(struct http *http, const struct http_options *options, struct error *err)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct addrinfo *addresses;
    char *port = xasprintf("%d", options->port);
    int fault = getaddrinfo(options->access.host, port, &hints, &addresses);

    free(port);
    if (fault)
        return error_set(err, STATUS_USAGE, "--host %s: %s", options->access.host,
                         gai_strerror(fault));
    http->options = options;

    int result = listen_at(http, addresses, err);

    freeaddrinfo(addresses);
    return result;
}
