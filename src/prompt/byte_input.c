#include "prompt/byte_input.h"

#include <archive.h>
#include <errno.h>
#include <string.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/pipe.h"

enum {
    READ_BYTES = 1 << 16,
};

/* libarchive would know these itself, but reads ahead to do so, and that stalls on a pipe whose
 * writer waits for the answer to a short line. */
static const struct packing {
    const char *name;
    size_t size;
    const char *signature; /* ? is any byte */
    int (*support)(struct archive *archive);
} packings[] = {
    {"gzip", 2, "\x1f\x8b", archive_read_support_filter_gzip},
    {"zstd", 4, "\x28\xb5\x2f\xfd", archive_read_support_filter_zstd},
    {"zstd", 4, "?\x2a\x4d\x18", archive_read_support_filter_zstd}, /* as pzstd begins */
    {"xz", 6, "\xfd\x37zXZ\0", archive_read_support_filter_xz},
    {"bzip2", 10, "BZh?1AY&SY", archive_read_support_filter_bzip2},
    {"bzip2", 10, "BZh?\x17rE8P\x90", archive_read_support_filter_bzip2}, /* an empty one */
};

/* What is read after a file was cut, or emptied and begun again, is not the rest of it. */
static bool has_shrunk(struct byte_input *in)
{
    struct stat status;

    if (!in->is_regular || fstat(in->fd, &status) < 0)
        return false;
    if (status.st_size < in->largest_size)
        return true;
    in->largest_size = status.st_size;
    return false;
}

static bool read_file(struct buffer *out, struct byte_input *in)
{
    ssize_t size = -1;

    if (in->ended)
        return false;
    if (pipe_wait(in->fd, in->cancel_fd) == 0)
        size = pipe_read(buffer_reserve(out, READ_BYTES), in->fd, READ_BYTES);
    if (size < 0) {
        in->cancelled = errno == ECANCELED;
        error_format_errno(&in->fault, STATUS_NO_INPUT, "cannot read");
    } else if (has_shrunk(in)) {
        error_format(&in->fault, STATUS_DATA,
                     "the file shrank while it was read; run again once nothing writes to it");
    }
    in->ended = size <= 0 || in->fault.status;
    if (in->ended) {
        buffer_reserve(out, 0); /* ends the buffer before what is not to be trusted */
        return false;
    }
    buffer_commit(out, size);
    in->n_read += size;
    return true;
}

/* Reads on only while the first bytes agree with PACKING's.  A file that ends among them is a cut
 * archive, unless it is short enough to be a word. */
static bool is_packed_as(struct byte_input *in, const struct packing *packing)
{
    for (size_t i = 0; i < packing->size; i++) {
        if (i == in->block.length && !read_file(&in->block, in))
            return i >= 3;
        if (packing->signature[i] != '?' && packing->signature[i] != in->block.data[i])
            return false;
    }
    return true;
}

/* libarchive is done with a block when it asks for the next. */
static la_ssize_t supply_block(struct archive *archive __attribute__((unused)), void *context,
                               const void **out)
{
    struct byte_input *in = context;

    if (in->block.length == 0)
        read_file(&in->block, in);

    size_t size = in->block.length;

    *out = in->block.data;
    in->block.length = 0;
    return in->fault.status ? ARCHIVE_FATAL : (la_ssize_t)size;
}

static void fail_unpacking(struct byte_input *in)
{
    if (!in->fault.status)
        error_format(&in->fault, STATUS_DATA,
                     "the %s archive is cut short or damaged; copy or download it again",
                     in->packing);
}

static void start_unpacking(struct byte_input *in, const struct packing *packing)
{
    struct archive_entry *entry;

    in->packing = packing->name;
    in->archive = archive_read_new();
    if (!in->archive)
        alloc_failed();
    packing->support(in->archive);
    archive_read_support_format_raw(in->archive);
    archive_read_support_format_empty(in->archive);

    /* One filter alone is the file as it is: libarchive did not accept the header. */
    if (archive_read_open(in->archive, in, NULL, supply_block, NULL) < ARCHIVE_OK ||
        archive_filter_count(in->archive) < 2 ||
        archive_read_next_header(in->archive, &entry) < ARCHIVE_OK)
        fail_unpacking(in);
}

void bytes_open(struct byte_input *in, int fd, int cancel_fd)
{
    struct stat status;

    in->fd = fd;
    in->cancel_fd = cancel_fd;
    in->is_regular = fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
    in->largest_size = in->is_regular ? status.st_size : 0;
    for (size_t i = 0; i < ARRAY_SIZE(packings) && !in->archive; i++)
        if (is_packed_as(in, &packings[i]))
            start_unpacking(in, &packings[i]);
}

void bytes_close(struct byte_input *in)
{
    archive_read_free(in->archive);
    buffer_free(&in->block);
}

static bool read_unpacked(struct buffer *out, struct byte_input *in)
{
    la_ssize_t size = 0;

    if (!in->fault.status && archive_format(in->archive) != ARCHIVE_FORMAT_EMPTY)
        size = archive_read_data(in->archive, buffer_reserve(out, READ_BYTES), READ_BYTES);

    /* libarchive stops in silence at a further part whose header is cut. */
    if (size < 0 || (size == 0 && bytes_position(in) < in->n_read))
        fail_unpacking(in);
    if (size > 0)
        buffer_commit(out, size);
    return size > 0;
}

bool bytes_read(struct buffer *out, struct byte_input *in)
{
    if (in->archive)
        return read_unpacked(out, in);
    if (in->block.length == 0)
        return read_file(out, in);
    buffer_append(out, in->block.data, in->block.length);
    buffer_free(&in->block);
    return true;
}

uint64_t bytes_position(const struct byte_input *in)
{
    return in->archive && !in->fault.status ? (uint64_t)archive_filter_bytes(in->archive, -1)
                                            : in->n_read;
}
