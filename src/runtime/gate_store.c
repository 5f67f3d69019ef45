#include "runtime/gate_store.h"

#include <dirent.h>
#include <stdlib.h>
#include <string.h>

#include "base/alloc.h"
#include "base/file.h"
#include "base/version.h"
#include "format/json_writer.h"

enum {
    RECORD_FORMAT = 1,
    RECORD_MAX_BYTES = 16 << 20
};

const char *const gate_names[N_GATES + 1] = {"cache", "batch", "reference", NULL};

/* For the caller to free; NULL if nothing says where the user's state lives. */
static char *record_folder(const struct gate_key *key)
{
    const char *chosen = key->folder ? key->folder : getenv("ALIGN_GATE_DIR");
    const char *state = getenv("XDG_STATE_HOME");
    const char *home = getenv("HOME");

    if (chosen && *chosen)
        return xstrdup(chosen);
    if (state && *state == '/')
        return path_join(state, "align/gates");
    return home && *home ? path_join(home, ".local/state/align/gates") : NULL;
}

/* The members that say what a record is for. */
static void write_key(struct buffer *out, const struct gate_key *key, enum gate gate)
{
    json_member_int(out, "format", RECORD_FORMAT);
    json_member_string(out, "gate", gate_names[gate]);
    json_member_string(out, "fingerprint", key->fingerprint);
    json_member_string(out, "numerics", key->numerics);
    json_member_string(out, "device", key->device);
    json_member_string(out, "version", align_version);
}

static char *record_path(const char *folder, const struct gate_key *key, enum gate gate)
{
    struct buffer members = {0};
    char hex[DIGEST_HEX_SIZE];

    write_key(&members, key, gate);
    digest_hex_of(hex, DIGEST_SHA256, members.data, members.length);
    buffer_free(&members);
    return xasprintf("%s/%s-%.16s.%s.json", folder, key->fingerprint, hex, gate_names[gate]);
}

/* Whatever its version. A file that was copied or renamed from another key's must not count. */
static bool is_for(const struct json *record, const struct gate_key *key, enum gate gate)
{
    int64_t format = 0;

    return json_to_int64(&format, json_get(record, "format")) && format == RECORD_FORMAT &&
           json_string_is(json_get(record, "gate"), gate_names[gate]) &&
           json_string_is(json_get(record, "fingerprint"), key->fingerprint) &&
           json_string_is(json_get(record, "numerics"), key->numerics) &&
           json_string_is(json_get(record, "device"), key->device);
}

enum gate_status gate_store_status(const struct gate_key *key, enum gate gate)
{
    char *folder = record_folder(key);
    char *path = folder ? record_path(folder, key, gate) : NULL;
    struct json *record = NULL;
    enum gate_status status = GATE_PENDING;

    if (path && json_parse_file(&record, path, RECORD_MAX_BYTES, NULL, NULL) == 0 &&
        is_for(record, key, gate) && json_string_is(json_get(record, "version"), align_version)) {
        if (json_string_is(json_get(record, "status"), gate_status_name(GATE_PASS)))
            status = GATE_PASS;
        else if (json_string_is(json_get(record, "status"), gate_status_name(GATE_FAIL)))
            status = GATE_FAIL;
    }
    json_free(record);
    free(path);
    free(folder);
    return status;
}

/* The version in the file NAME, if that is another build's record for KEY. */
static char *other_version(const char *folder, const char *name, const struct gate_key *key)
{
    char *path = path_join(folder, name);
    struct json *record = NULL;
    char *found = NULL;

    json_parse_file(&record, path, RECORD_MAX_BYTES, NULL, NULL);

    const char *version = json_c_string(json_get(record, "version"));

    for (enum gate gate = 0; version && gate < N_GATES; gate++)
        if (is_for(record, key, gate) && strcmp(version, align_version) != 0)
            found = xstrdup(version);
    json_free(record);
    free(path);
    return found;
}

char *gate_store_other_version(const struct gate_key *key)
{
    char *folder = record_folder(key);
    DIR *listing = folder ? opendir(folder) : NULL;
    char *version = NULL;

    for (const struct dirent *entry; listing && !version && (entry = readdir(listing));)
        if (strncmp(entry->d_name, key->fingerprint, strlen(key->fingerprint)) == 0)
            version = other_version(folder, entry->d_name, key);
    if (listing)
        closedir(listing);
    free(folder);
    return version;
}

int gate_store_record(const struct gate_key *key, enum gate gate, enum gate_status status,
                      const char *evidence, struct error *err)
{
    char *folder = record_folder(key);

    if (!folder)
        return error_set(err, STATUS_IO,
                         "there is no home folder to record gates in; give --gate-dir");

    char *path = record_path(folder, key, gate);
    struct buffer text = {0};

    json_begin_object(&text);
    write_key(&text, key, gate);
    json_member_string(&text, "status", gate_status_name(status));
    json_write_key(&text, "evidence");
    json_write_raw(&text, evidence, strlen(evidence));
    json_end_object(&text);
    buffer_append_byte(&text, '\n');

    int result = file_make_folders(folder, err);

    if (result == 0)
        result = file_replace(path, text.data, text.length, err);
    buffer_free(&text);
    free(path);
    free(folder);
    return result;
}
