#include "prompt/prompt_sniff.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/alloc.h"
#include "base/utf8.h"

enum {
    MAX_HEADER_BYTES = 8192,
    MAX_COLUMN_NAME_BYTES = 64,
};

#define SIGNATURE(offset, bytes) offset, sizeof(bytes) - 1, bytes
#define PANDAS(reader)                                                                             \
    "python3 -c 'import sys, pandas; pandas." reader "(sys.argv[1])"                               \
    ".to_json(sys.stdout, orient=\"records\", lines=True, double_precision=15)'"

/* The first that matches counts.  A workbook is a zip archive with one of these members first. */
static const struct binary_format {
    size_t offset, size;
    const char *bytes;
    const char *name;
    const char *command; /* the file's name follows it */
} binary_formats[] = {
    {SIGNATURE(257, "ustar\0"), "a tar archive", "tar -xOf"},
    {SIGNATURE(257, "ustar  \0"), "a tar archive", "tar -xOf"},
    {SIGNATURE(0, "PAR1\x15"), "a Parquet table", PANDAS("read_parquet")},
    {SIGNATURE(0, "ARROW1\0"), "an Arrow table", PANDAS("read_feather")},
    {SIGNATURE(0, "\xd0\xcf\x11\xe0"), "an Excel workbook (xls)", PANDAS("read_excel")},
    {SIGNATURE(30, "mimetypeapplication/vnd.oasis.opendocument.spreadsheet"),
     "an OpenDocument workbook", PANDAS("read_excel")},
    {SIGNATURE(30, "[Content_Types].xml"), "an Excel workbook (xlsx)", PANDAS("read_excel")},
    {SIGNATURE(30, "docProps/app.xml"), "an Excel workbook (xlsx)", PANDAS("read_excel")},
    {SIGNATURE(30, "_rels/.rels"), "an Excel workbook (xlsx)", PANDAS("read_excel")},
    {SIGNATURE(30, "xl/worksheets/"), "an Excel workbook (xlsx)", PANDAS("read_excel")},
    {SIGNATURE(0, "PK\3\4"), "a zip archive", "unzip -p"},
};

/* For a file whose signature is missing or, as with a workbook, says only "zip". */
static const struct named_format {
    const char *extension;
    const char *name;
    const char *command;
} named_formats[] = {
    {".xlsx", "an Excel workbook (xlsx)", PANDAS("read_excel")},
    {".parquet", "a Parquet table", PANDAS("read_parquet")},
};

static bool ends_with(const char *path, size_t length, const char *end)
{
    return length >= strlen(end) && !strncasecmp(path + length - strlen(end), end, strlen(end));
}

/* In any case, and also before that of a compressed file. */
static bool has_extension(const char *path, const char *extension)
{
    static const char *const packed[] = {"", ".gz", ".gzip", ".zst", ".zstd", ".xz", ".bz2"};
    size_t length = path ? strlen(path) : 0;

    for (size_t i = 0; path && i < ARRAY_SIZE(packed); i++)
        if (ends_with(path, length, packed[i]) &&
            ends_with(path, length - strlen(packed[i]), extension))
            return true;
    return false;
}

enum prompt_format sniff_extension(const char *path)
{
    static const struct {
        const char *extension;
        enum prompt_format format;
    } known[] = {
        {".json", PROMPT_FORMAT_JSON},   {".jsonl", PROMPT_FORMAT_JSON},
        {".ndjson", PROMPT_FORMAT_JSON}, {".txt", PROMPT_FORMAT_TXT},
        {".csv", PROMPT_FORMAT_CSV},     {".tsv", PROMPT_FORMAT_TSV},
    };

    for (size_t i = 0; i < ARRAY_SIZE(known); i++)
        if (has_extension(path, known[i].extension))
            return known[i].format;
    return PROMPT_FORMAT_AUTO;
}

static void append_shell_word(struct buffer *out, const char *word)
{
    buffer_append_byte(out, '\'');
    for (; *word; word++) {
        if (*word == '\'')
            buffer_append_string(out, "'\\'");
        buffer_append_byte(out, *word);
    }
    buffer_append_byte(out, '\'');
}

/* The command comes last, so that the rest of the line can be pasted into a shell. */
static int refuse(const char *what, const char *command, const char *path, struct error *err)
{
    struct buffer file = {0};

    if (path)
        append_shell_word(&file, path);
    else
        buffer_append_string(&file, "FILE");
    error_format(err, STATUS_DATA,
                 "this is %s, but prompts are JSON, CSV or text; convert it with: %s %s", what,
                 command, file.data);
    buffer_free(&file);
    return -1;
}

static int refuse_by_name(const char *path, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(named_formats); i++)
        if (has_extension(path, named_formats[i].extension))
            return refuse(named_formats[i].name, named_formats[i].command, path, err);
    return 0;
}

int sniff_binary(const struct text_input *in, const char *path, struct error *err)
{
    for (size_t i = 0; i < ARRAY_SIZE(binary_formats); i++) {
        const struct binary_format *format = &binary_formats[i];

        if (format->offset + format->size > in->head_length ||
            memcmp(in->head + format->offset, format->bytes, format->size) != 0)
            continue;

        /* A signature further in must not match text that quotes it. */
        if (format->offset > 0 && !memchr(in->head, '\0', format->offset))
            continue;
        if (memcmp(in->head, "PK", 2) == 0 && refuse_by_name(path, err) < 0)
            return -1;
        return refuse(format->name, format->command, path, err);
    }
    return 0;
}

/* The most frequent of the usual separators. */
static char find_separator(const char *line, size_t length)
{
    char best = ',';
    size_t best_count = 0;

    for (const char *separator = ",;\t|"; *separator; separator++) {
        size_t count = 0;

        for (size_t i = 0; i < length; i++)
            count += line[i] == *separator;
        if (count > best_count) {
            best = *separator;
            best_count = count;
        }
    }
    return best;
}

struct header {
    size_t n_columns;
    size_t n_identifiers; /* columns named as a program would name them */
    bool has_prompt;
    bool has_prose; /* a column that is too long for a name, or ends as a sentence does */
};

static void add_column(struct header *header, const char *name, size_t length)
{
    if (length >= 2 && name[0] == '"' && name[length - 1] == '"') {
        name++;
        length -= 2;
    }

    bool identifier = length > 0 && !isdigit((unsigned char)name[0]);

    for (size_t i = 0; i < length; i++)
        identifier &= isalnum((unsigned char)name[i]) || name[i] == '_';
    header->n_columns++;
    header->n_identifiers += identifier;
    header->has_prompt |= prompt_knows_column(name, length, NULL);
    header->has_prose |=
        length > MAX_COLUMN_NAME_BYTES || (length > 0 && strchr(".?!:", name[length - 1]));
}

/* A prompt may have commas too, so this asks for much: a column that we would take the prompt
 * from, or only bare identifiers. */
static bool is_table_header(const char *line, size_t length)
{
    char separator = find_separator(line, length);
    struct header header = {0};
    size_t start = 0;

    for (size_t i = 0; i <= length; i++) {
        if (i == length || line[i] == separator) {
            add_column(&header, line + start, i - start);
            start = i + 1;
        }
    }
    if (header.n_columns < 2 || header.has_prose)
        return false;
    return header.has_prompt || header.n_identifiers == header.n_columns;
}

/* Text can start with a bracket too, as "[INST]" and "[1] Smith" do. */
static bool starts_array(struct text_input *in, size_t at)
{
    int next = text_peek(in, text_span(in, at + 1, " \t\n", PROMPT_MAX_BYTES));

    if (next == '{' || next == '"')
        return true;
    next = text_peek(in, text_span(in, at, "[]0123456789, \t", PROMPT_MAX_BYTES));
    return next == '\n' || next == TEXT_END || next == '{' || next == '"';
}

/* Whether the line is in quotes from end to end, and so is meant as a JSON string. */
static bool is_quoted_line(struct text_input *in, size_t at)
{
    size_t end = text_line_length(in, PROMPT_MAX_BYTES);
    const char *line = text_data(in);

    if (end > PROMPT_MAX_BYTES)
        return true;
    while (end > at && isblank((unsigned char)line[end - 1]))
        end--;
    return end > at + 1 && line[end - 1] == '"';
}

/* For a file that is not named as text or a table, and does not begin as JSON. */
static int check_first_line(struct text_input *in, const char *path, struct error *err)
{
    size_t length = size_min(text_line_length(in, MAX_HEADER_BYTES), MAX_HEADER_BYTES);

    if (is_table_header(text_data(in), length))
        return error_set(err, STATUS_DATA,
                         "the first line looks like the header of a table; say what this is with "
                         "--input-format csv, tsv or txt");
    if (refuse_by_name(path, err) < 0)
        return -1;
    if (memchr(text_data(in), '\0', length) && !utf8_is_valid(text_data(in), length))
        return error_set(err, STATUS_DATA,
                         "line %" PRIu64 " has a raw NUL; if this is UTF-16 without a byte order "
                         "mark, pass --encoding UTF-16LE or UTF-16BE; if it is binary data, export "
                         "it as JSON Lines",
                         in->line);
    return 0;
}

int sniff_format(enum prompt_format *out, struct text_input *in, const char *path,
                 struct error *err)
{
    size_t at = text_span(in, 0, " \t", PROMPT_MAX_BYTES);
    int first = text_peek(in, at);

    *out = sniff_extension(path);
    if (*out == PROMPT_FORMAT_TXT)
        return 0;
    if (first == '{' || (first == '[' && starts_array(in, at))) {
        *out = PROMPT_FORMAT_JSON;
        return 0;
    }
    if (*out == PROMPT_FORMAT_CSV || *out == PROMPT_FORMAT_TSV)
        return 0;
    if (check_first_line(in, path, err) < 0)
        return -1;
    if (*out == PROMPT_FORMAT_AUTO)
        *out = first == '"' && is_quoted_line(in, at) ? PROMPT_FORMAT_JSON : PROMPT_FORMAT_TXT;
    return 0;
}
