/* The bytes of a file or pipe, unpacked if they are gzip, zstd, xz or bzip2. */
#ifndef ALIGN_PROMPT_BYTE_INPUT_H
#define ALIGN_PROMPT_BYTE_INPUT_H

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

/* Start one as `= {0}`, and do not move it while it is open. */
struct byte_input {
    bool is_regular;    /* a file, for which no read waits */
    bool cancelled;     /* the bytes ended because `cancel_fd` was readable */
    struct error fault; /* why they ended too soon, unless its status is 0 */

    int fd, cancel_fd;
    off_t largest_size; /* that a regular file has had */
    uint64_t n_read;
    bool ended;
    struct buffer block; /* read from the file, and not yet passed on */
    const char *packing; /* the name of the compression, or NULL */
    struct archive *archive;
};

/* Reads enough of FD, which stays the caller's, to tell whether it is compressed.  CANCEL_FD may
 * be -1.  A failure shows as the end of the bytes. */
void bytes_open(struct byte_input *in, int fd, int cancel_fd);
void bytes_close(struct byte_input *in);

/* Waits for more bytes and appends them; false at the end. */
bool bytes_read(struct buffer *out, struct byte_input *in);

/* How much of the file itself has gone into the bytes so far. */
uint64_t bytes_position(const struct byte_input *in);

#endif
