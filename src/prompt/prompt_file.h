/* The records of one prompt file.  Internal to prompts.c. */
#ifndef ALIGN_PROMPT_PROMPT_FILE_H
#define ALIGN_PROMPT_PROMPT_FILE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/buffer.h"
#include "base/error.h"
#include "prompt/prompts.h"
#include "prompt/text_input.h"

/* A record and the memory behind it.  Start one as `= {0}`. */
struct prompt_slot {
    uint64_t line;
    struct json *value; /* NULL in a bad record */
    struct buffer input;
    const char *code; /* NULL in a good one */
    struct error fault;
};

/* Empties the slot for the next record. */
void prompt_slot_clear(struct prompt_slot *slot);

/* Fills an empty slot with one prompt. */
void prompt_slot_set_text(struct prompt_slot *slot, const char *text, size_t length);

enum prompt_syntax {
    SYNTAX_LINES,
    SYNTAX_GUESSED_LINES, /* neither the user nor the file's name said so */
    SYNTAX_VALUES,
    SYNTAX_ARRAY_START,
    SYNTAX_ARRAY,
};

struct prompt_file {
    const char *name;
    struct text_input text;
    enum prompt_syntax syntax;
    bool has_records; /* some value could be read */
    uint64_t indent;  /* the column at which the current line's first value starts */
};

/* FD stays the caller's.  PATH is NULL for standard input.  Close FILE after a failure too. */
int prompt_file_open(struct prompt_file *file, int fd, const char *path,
                     const struct prompt_input *input, struct error *err);

/* Fills an empty slot and returns 1, or returns 0 at the end. */
int prompt_file_next(struct prompt_slot *slot, struct prompt_file *file, struct error *err);

void prompt_file_close(struct prompt_file *file);

#endif
