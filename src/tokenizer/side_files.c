#include "tokenizer/side_files.h"

#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/map.h"
#include "base/number.h"
#include "format/json_writer.h"

/* In the order in which transformers gives ids to those that have none. */
static const char *const special_keys[] = {
    "bos_token",
    "eos_token",
    "unk_token",
    "sep_token",
    "pad_token",
    "cls_token",
    "mask_token",
    "extra_special_tokens",
    "additional_special_tokens",
};

struct listing {
    struct buffer text; /* a JSON array that is still open */
    struct map listed;  /* the contents in it */
    struct map special; /* those that the files name as special */
};

struct numbered {
    int64_t id;
    const struct json *entry;
};

/* special_tokens_map.json wins only in folders that transformers saved before it had
 * added_tokens_decoder. */
const struct json *side_files_get(const struct side_files *files, const char *key)
{
    const struct json *own = json_get(files->tokenizer_config, key);
    const struct json *mapped = json_get(files->special_tokens_map, key);

    return mapped && (!own || !json_get(files->tokenizer_config, "added_tokens_decoder")) ? mapped
                                                                                          : own;
}

/* A token is saved as its text, or as an object with that as its "content". */
static const struct json *content_of(const struct json *token)
{
    const struct json *content = json_is(token, JSON_OBJECT) ? json_get(token, "content") : token;

    return json_is(content, JSON_STRING) ? content : NULL;
}

/* TOKEN may be an object with more flags. */
static void list_token(struct listing *listing, const char *text, size_t length,
                       const struct json *token, bool is_special)
{
    map_insert(&listing->listed, text, length, NULL);
    json_begin_object(&listing->text);
    json_member_string_n(&listing->text, "content", text, length);
    json_for_each (member, json_is(token, JSON_OBJECT) ? token : NULL)
        json_write_member(&listing->text, member);
    if (is_special)
        json_member_bool(&listing->text, "special", true);
    json_end_object(&listing->text);
}

static void note_special(struct listing *listing, const struct json *token)
{
    const struct json *content = content_of(token);

    if (content)
        map_insert(&listing->special, content->text, content->length, NULL)->pointer =
            (void *)token;
}

static void find_specials(struct listing *listing, const struct side_files *files)
{
    bool has_decoder = json_get(files->tokenizer_config, "added_tokens_decoder");

    for (size_t i = 0; i < ARRAY_SIZE(special_keys); i++) {
        const char *key = special_keys[i];
        const struct json *value =
            has_decoder ? json_get(files->tokenizer_config, key) : side_files_get(files, key);

        note_special(listing, value);
        json_for_each (item, content_of(value) ? NULL : value)
            note_special(listing, item);
    }
}

static int compare_ids(const void *left, const void *right)
{
    const struct numbered *a = left, *b = right;

    return a->id != b->id ? (a->id > b->id) - (a->id < b->id)
                          : (a->entry > b->entry) - (a->entry < b->entry);
}

/* TABLE is added_tokens_decoder, from id to token, or added_tokens.json, from text to id.  The ids
 * give only the order.  The former also replaces the flags of a token that is listed already. */
static int list_table(struct listing *listing, const struct json *table, bool is_decoder)
{
    struct numbered *tokens = xcalloc(json_count(table), sizeof *tokens);
    bool is_good = json_is_absent(table) || json_is(table, JSON_OBJECT);

    for (size_t i = 0; i < json_count(table) && is_good; i++) {
        const struct json *entry = tokens[i].entry = &table->items[i];

        is_good = is_decoder ? number_parse_int64(&tokens[i].id, entry->key) &&
                                   json_is(entry, JSON_OBJECT) && content_of(entry)
                             : json_to_int64(&tokens[i].id, entry);
    }
    if (is_good)
        qsort(tokens, json_count(table), sizeof *tokens, compare_ids);
    for (size_t i = 0; i < json_count(table) && is_good; i++) {
        const struct json *entry = tokens[i].entry;
        const char *text = is_decoder ? content_of(entry)->text : entry->key;
        size_t length = is_decoder ? content_of(entry)->length : entry->key_length;
        bool is_new = !map_find(&listing->listed, text, length);

        if (is_new || is_decoder)
            list_token(listing, text, length, entry,
                       is_new && !is_decoder && map_find(&listing->special, text, length));
    }
    free(tokens);
    return is_good ? 0 : -1;
}

static int list_all(struct listing *listing, const struct side_files *files, const struct json *own,
                    struct error *err)
{
    const struct json *decoder = json_get(files->tokenizer_config, "added_tokens_decoder");

    json_for_each (token, own) {
        json_write_value(&listing->text, token);
        if (content_of(token))
            map_insert(&listing->listed, content_of(token)->text, content_of(token)->length, NULL);
    }
    find_specials(listing, files);
    if (list_table(listing, decoder ? decoder : files->added_tokens, decoder != NULL) < 0)
        return error_set(err, STATUS_DATA, "%s",
                         decoder ? "tokenizer_config.json: added_tokens_decoder must map ids to "
                                   "objects with a \"content\""
                                 : "added_tokens.json: it must map tokens to ids");
    for (size_t i = 0; i < listing->special.count; i++) {
        const struct map_entry *entry = &listing->special.entries[i];

        if (!map_find(&listing->listed, entry->key, entry->key_length))
            list_token(listing, entry->key, entry->key_length, entry->pointer, true);
    }
    return 0;
}

int side_files_add_tokens(struct json **out, const struct side_files *files, const struct json *own,
                          struct error *err)
{
    struct listing listing = {0};

    json_begin_array(&listing.text);

    int result = list_all(&listing, files, own, err);

    json_end_array(&listing.text);
    if (result == 0)
        result = json_parse(out, NULL, listing.text.data, listing.text.length, NULL, err);
    buffer_free(&listing.text);
    map_free(&listing.listed);
    map_free(&listing.special);
    return result;
}
