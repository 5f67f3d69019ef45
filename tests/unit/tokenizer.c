/* The tokenizer on a toy vocabulary.  JSON is written with ' for ", and tokens are joined by |. */
#include "tests/unit/unit.h"

#include <pthread.h>

#include "base/utf8.h"
#include "prompt/request.h"
#include "tokenizer/merges.h"
#include "tokenizer/pattern.h"
#include "tokenizer/unicode.h"

#define FFFD "\xef\xbf\xbd"
#define ACUTE "\xcc\x81"
#define DOT_BELOW "\xcc\xa3"

/* The ids are the positions. */
static const char *const vocabulary[] = {
    "<s>", "▁", "a",     "b",      "c",      "\n",     "▁a",     "▁b", "ab", "abc", "aa",
    "é",   " ", "<unk>", "<0x00>", "<0xE2>", "<0x82>", "<0xAC>", "â",  "Ĥ",  "¬",   "Ġa",
};

static const char usual_merges[] = "'merges': ['▁ a', '▁ b', 'a b', 'a a']";
static const char special_bos[] = "'added_tokens': [{'content': '<s>', 'special': true}]";
static const char byte_level[] = "'decoder': {'type': 'ByteLevel'}";
static const char byte_fallback[] =
    "'decoder': {'type': 'Sequence', 'decoders': ["
    "{'type': 'Replace', 'pattern': {'String': '▁'}, 'content': ' '}, {'type': 'ByteFallback'},"
    "{'type': 'Fuse'}, {'type': 'Strip', 'content': ' ', 'start': 1, 'stop': 0}]}";

/* MODEL and PARTS are members, which replace the usual ones of their names. */
static int try_toy(struct tokenizer **out, const char *model, const char *parts, struct error *err)
{
    struct buffer text = {0};

    buffer_printf(&text, "{%s, %s, 'model': {'vocab': {", special_bos, parts ? parts : "'x': 0");
    for (size_t id = 0; id < ARRAY_SIZE(vocabulary); id++)
        buffer_printf(&text, "%s'%s': %zu", id ? "," : "",
                      *vocabulary[id] == '\n' ? "\\n" : vocabulary[id], id);
    buffer_printf(&text, "}, %s, %s}}", usual_merges, model ? model : "'x': 0");
    for (char *quote = text.data; (quote = strchr(quote, '\''));)
        *quote = '"';

    int result = tokenizer_parse(out, text.data, text.length, err);

    buffer_free(&text);
    return result;
}

static struct tokenizer *toy(const char *model, const char *parts)
{
    struct tokenizer *tokenizer = NULL;
    struct error err;

    if (try_toy(&tokenizer, model, parts, &err) < 0)
        fail_msg("%s", err.message);
    return tokenizer;
}

static void check_tokens(const char *model, const char *parts, const char *text,
                         const char *expected)
{
    struct tokenizer *tokenizer = toy(model, parts);
    struct token_list ids = {0};
    struct buffer joined = {0};

    assert_int_equal(tokenizer_encode(&ids, tokenizer, text, strlen(text), TOKENIZER_BARE, NULL),
                     0);
    for (size_t i = 0; i < ids.count; i++)
        buffer_printf(&joined, "%s%s", i ? "|" : "", vocabulary[ids.ids[i]]);
    assert_string_equal(buffer_string(&joined), expected);
    buffer_free(&joined);
    token_list_free(&ids);
    tokenizer_close(tokenizer);
}

#define METASPACE(scheme)                                                                          \
    "'pre_tokenizer': {'type': 'Metaspace', 'replacement': '▁', 'prepend_scheme': '" scheme "'}"

TEST(metaspace_marks_the_first_piece_or_all_or_none)
{
    check_tokens(NULL, METASPACE("first"), "a<s>b", "▁a|<s>|b");
    check_tokens(NULL, METASPACE("always"), "a<s>b", "▁a|<s>|▁b");
    check_tokens(NULL, METASPACE("never"), "a<s>b", "a|<s>|b");
}

TEST(a_leading_space_is_the_mark_under_metaspace_but_not_under_prepend)
{
    check_tokens(NULL, METASPACE("first"), " a", "▁a");
    check_tokens(NULL,
                 "'normalizer': {'type': 'Sequence', 'normalizers': [{'type': 'Prepend', 'prepend':"
                 "'▁'}, {'type': 'Replace', 'pattern': {'String': ' '}, 'content': '▁'}]}",
                 " a", "▁|▁a");
}

TEST(added_tokens_strip_whole_runs_of_space_and_respect_words)
{
    const char *text = "a \n <s>\n \nb";

    check_tokens(NULL, "'added_tokens': [{'content': '<s>', 'lstrip': true}]", text,
                 "a|<s>|\n| |\n|b");
    check_tokens(NULL, "'added_tokens': [{'content': '<s>', 'rstrip': true}]", text,
                 "a| |\n| |<s>|b");
    check_tokens(NULL, "'added_tokens': [{'content': 'abc', 'single_word': true}]", "abc éabc",
                 "abc| |é|ab|c");
    check_tokens(NULL, "'added_tokens': [{'content': 'ab'}, {'content': 'abc'}]", "aabcab",
                 "a|abc|ab");
}

TEST(a_word_that_no_merge_makes_needs_ignore_merges)
{
    check_tokens(NULL, NULL, "abc", "ab|c");
    check_tokens("'ignore_merges': true", NULL, "abc", "abc");
}

TEST(merges_go_from_the_left_in_either_spelling)
{
    check_tokens("'merges': ['a a']", NULL, "aaa", "aa|a");
    check_tokens("'merges': [['a', 'a']]", NULL, "aaa", "aa|a");
}

TEST(an_unknown_character_is_its_bytes_or_unk_or_nothing)
{
    check_tokens("'byte_fallback': true", NULL, "a€", "a|<0xE2>|<0x82>|<0xAC>");
    check_tokens("'unk_token': '<unk>'", NULL, "xya", "<unk>|<unk>|a");
    check_tokens("'unk_token': '<unk>', 'fuse_unk': true", NULL, "xya", "<unk>|a");
    check_tokens(NULL, NULL, "axb", "ab");
}

static void check_nfc(const char *text, const char *expected)
{
    struct buffer out = {0};

    unicode_normalize(&out, text, strlen(text), UNICODE_NFC);
    assert_string_equal(out.data, expected);
    buffer_free(&out);
}

TEST(nfc_composes_as_unicode_9_did)
{
    check_tokens(NULL, "'normalizer': {'type': 'NFC'}", "e" ACUTE, "é");
    check_nfc("\u1100\u1161\u11a8", "\uac01");
    check_nfc("\uac00\u11a7", "\uac00\u11a7");
    check_nfc("x" ACUTE DOT_BELOW, "x" DOT_BELOW ACUTE);
    check_nfc("x" ACUTE "\u1dfa", "x" ACUTE "\u1dfa");
    check_nfc("\U00011935\U00011930", "\U00011935\U00011930");
}

static char *repeat(const char *piece, size_t count)
{
    struct buffer text = {0};

    while (count-- > 0)
        buffer_append_string(&text, piece);
    return buffer_take(&text);
}

/* In quadratic time this and the next would not end. */
TEST(a_long_run_of_marks_is_sorted)
{
    enum {
        COUNT = 250000
    };
    char *mixed = repeat(ACUTE DOT_BELOW, COUNT);
    char *below = repeat(DOT_BELOW, COUNT), *above = repeat(ACUTE, COUNT);
    char *sorted = xasprintf("%s%s", below, above);

    check_nfc(mixed, sorted);
    free(mixed);
    free(below);
    free(above);
    free(sorted);
}

TEST(a_megabyte_of_one_character_is_encoded)
{
    static const struct {
        const char *piece, *token;
    } runs[] = {{"aa", "aa"}, {" ", " "}, {"\n", "\n"}, {"中", "<unk>"}};
    struct tokenizer *tokenizer = toy(
        "'unk_token': '<unk>'", "'pre_tokenizer': {'type': 'Split', 'pattern': {'Regex': "
                                "'(?:\\\\p{L}|_)+|\\\\s*[\\\\r\\\\n]+|\\\\s+(?!\\\\S)|\\\\s+'}}");

    for (size_t i = 0; i < ARRAY_SIZE(runs); i++) {
        size_t count = 1000000 / strlen(runs[i].piece);
        char *text = repeat(runs[i].piece, count);
        int32_t id = tokenizer_find(tokenizer, runs[i].token, strlen(runs[i].token));
        struct token_list ids = {0};

        assert_int_equal(
            tokenizer_encode(&ids, tokenizer, text, strlen(text), TOKENIZER_BARE, NULL), 0);
        assert_int_equal(ids.count, count);
        for (size_t at = 0; at < count; at++)
            assert_int_equal(ids.ids[at], id);
        token_list_free(&ids);
        free(text);
    }
    tokenizer_close(tokenizer);
}

/* The word is 0, 1, 2 and so on, and later pairs merge first.  So its length decides, from its far
 * end, whether the first token stays alone. */
TEST(a_long_word_is_merged_as_a_whole)
{
    for (int32_t length = 5000; length <= 5001; length++) {
        struct merges merges = {0};
        struct merge_scratch scratch = {0};
        struct token_list word = {0}, out = {0};

        merges_reserve(&merges, (size_t)length);
        for (int32_t id = length - 1; id > 0; id--)
            merges_add(&merges, id - 1, id, length + id);
        for (int32_t id = 0; id < length; id++)
            token_list_push(&word, id);
        merges_apply(&out, &scratch, &merges, &word);
        assert_int_equal(out.count, (length + 1) / 2);
        assert_int_equal(out.ids[0], length % 2 ? 0 : length + 1);
        assert_int_equal(out.ids[out.count - 1], 2 * length - 1);
        token_list_free(&word);
        token_list_free(&out);
        merge_scratch_free(&scratch);
        merges_free(&merges);
    }
}

/* EXPECTED is TEXT with its matches in brackets, or part of the message. */
static void check_matches(const char *source, const char *text, const char *expected)
{
    struct digest *digest = digest_new(DIGEST_XXH3);
    struct pattern *pattern = NULL;
    struct buffer out = {0};
    struct error err;
    int more = pattern_new(&pattern, digest, source, true, &err);
    struct pattern_walk walk = {pattern, matcher_new(), {text, strlen(text)}};

    while (more >= 0 && (more = pattern_next(&walk, &err)) > 0)
        buffer_printf(&out, walk.is_match ? "[%.*s]" : "%.*s", (int)(walk.end - walk.begin),
                      text + walk.begin);
    if (more < 0)
        assert_contains(err.message, expected);
    else
        assert_string_equal(buffer_string(&out), expected);
    buffer_free(&out);
    matcher_free(walk.matcher);
    pattern_free(pattern);
    digest_free(digest);
}

TEST(patterns_mean_what_they_mean_to_oniguruma)
{
    check_matches("\\s", "\u180e\u3000", "\u180e[\u3000]");
    check_matches("\\d{1,3}+", "12345", "[12345]");
    check_matches("a{2}?b", "b", "[b]");
    check_matches("a{,2}", "aaa", "[aa][a]");
    check_matches("^a|b$", "b\naa", "[b]\n[a]a");
    check_matches("\\h+|\\v", " fg\n\v", " [f]g\n[\v]");
    check_matches("\\p{Han}", "中、", "[中]、");
    check_matches("[\\u4e2d[ab]]+", "a中]", "[a中]]");
}

TEST(a_pattern_that_would_differ_is_refused)
{
    check_matches("\\w+", "a", "`\\w+`");
    check_matches("[a-z&&b]", "a", "intersection");
    check_matches("[[:alpha:]]", "a", "class within a class");
    check_matches("(?i:ss)", "a", "case folding");
    check_matches("a(?i)b|c", "a", "kind of group");
    check_matches("\\p{Alnum}", "a", "unknown property");
}

TEST(a_search_that_gives_up_is_an_error_and_not_a_miss)
{
    check_matches("(?:a|aa)+(?!a)\\d",
                  "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa", "gave up");
}

TEST(what_is_not_implemented_is_refused_by_name)
{
    static const struct {
        const char *model, *parts, *message;
    } cases[] = {
        {"'type': 'Unigram'", NULL, "model: Unigram is not supported"},
        {"'dropout': 0.1", NULL, "dropout"},
        {"'end_of_word_suffix': '</w>'", NULL, "end_of_word_suffix"},
        {"'merges': ['a c']", NULL, "merge 1: \"ac\" is not in the vocabulary"},
        {"'vocab': {'a': 0, 'b': 0}", NULL, "the same id"},
        {"'vocab': {'a': 4000000000}", NULL, "the id of \"a\""},
        {NULL, "'normalizer': {'type': 'Precompiled'}", "normalizer: Precompiled"},
        {NULL, "'pre_tokenizer': {'type': 'Sequence', 'pretokenizers': [{'type': 'Whitespace'}]}",
         "pre_tokenizer: Whitespace"},
        {NULL, "'post_processor': {'type': 'BertProcessing'}", "post_processor: BertProcessing"},
        {NULL, "'decoder': {'type': 'CTC'}", "decoder: CTC"},
        {NULL, "'decoder': {'type': 'Strip'}", "Strip is not supported in this place"},
    };

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct tokenizer *tokenizer;
        struct error err;

        assert_int_equal(try_toy(&tokenizer, cases[i].model, cases[i].parts, &err), -1);
        assert_int_equal(err.status, STATUS_DATA);
        assert_contains(err.message, cases[i].message);
    }
}

/* A token that the vocabulary lacks gets an id past its end. */
static struct token_list ids_of(const struct tokenizer *tokenizer, const char *tokens)
{
    struct token_list ids = {0};

    while (*tokens) {
        size_t length = strcspn(tokens, "|");
        int32_t id = tokenizer_find(tokenizer, tokens, length);

        token_list_push(&ids, id == TOKEN_NONE ? 1000 : id);
        tokens += length + (tokens[length] == '|');
    }
    return ids;
}

/* EXPECTED has what each token appends and then the flush, with hidden text in brackets. */
static void check_stream(const char *decoder, const char *prompt, const char *output,
                         const char *expected)
{
    struct tokenizer *tokenizer = toy(NULL, decoder);
    struct token_list context = ids_of(tokenizer, prompt), ids = ids_of(tokenizer, output);
    struct detokenizer *stream = detokenizer_new(tokenizer, context.ids, context.count, false);
    struct buffer text = {0}, steps = {0};

    for (size_t i = 0; i < ids.count; i++) {
        size_t n_hidden = detokenizer_push(&text, stream, ids.ids[i]);

        assert_true(n_hidden == 0 || n_hidden == text.length);
        buffer_append_string(&steps, n_hidden ? "[" : "");
        utf8_escape(&steps, buffer_string(&text), text.length, false);
        buffer_append_string(&steps, n_hidden ? "]|" : "|");
        buffer_clear(&text);
    }
    detokenizer_flush(&steps, stream);
    assert_string_equal(buffer_string(&steps), expected);
    buffer_free(&text);
    buffer_free(&steps);
    detokenizer_free(stream);
    token_list_free(&context);
    token_list_free(&ids);
    tokenizer_close(tokenizer);
}

TEST(a_leading_space_is_kept_after_a_prompt)
{
    const char *metaspace = "'decoder': {'type': 'Metaspace', 'replacement': '▁'}";

    check_stream(byte_fallback, "▁a", "▁b", " b|");
    check_stream(byte_fallback, "▁a|<s>", "▁b", " b|");
    check_stream(byte_fallback, "<s>", "▁b|▁b", "b| b|");
    check_stream(metaspace, "▁a", "▁b", " b|");
    check_stream(metaspace, "", "▁b|▁b", "b| b|");
}

TEST(only_whole_characters_are_appended)
{
    check_stream(byte_fallback, "a", "<0xE2>|<0x82>|<0xAC>|<0x00>", "||€|\\x00|");
    check_stream(byte_fallback, "a", "<0xE2>|<0x82>", "||" FFFD FFFD);
    check_stream(byte_fallback, "a", "<0xE2>|b", "|" FFFD "b|");
    check_stream(byte_level, "a", "â|Ĥ|¬|Ġa", "||€| a|");
    check_stream(byte_level, "a", "â|Ĥ", "||" FFFD);
    check_stream(byte_level, "a", "¬|â|b", FFFD "||" FFFD "b|");
}

TEST(a_prompt_that_ends_inside_a_character_leaks_nothing)
{
    check_stream(byte_fallback, "▁a|<0xE2>|<0x82>", "<0xAC>|b", "€|b|");
    check_stream(byte_fallback, "▁a|<0xE2>|<0x82>", "▁b", " b|");
    check_stream(byte_level, "a|â", "b", "b|");
    check_stream(byte_level, "a|â", "", "");
}

TEST(a_hidden_token_or_an_id_without_one_leaves_the_text_around_it_alone)
{
    check_stream(byte_level, "a", "â|<s>|Ĥ|none|¬", "|[<s>]|||€|");
}

static void *encode_often(void *tokenizer)
{
    struct token_list *ids = xcalloc(1, sizeof *ids);

    for (int i = 0; i < 1000; i++)
        tokenizer_encode(ids, tokenizer, "a b", 3, TOKENIZER_BARE, NULL);
    return ids;
}

TEST(threads_share_a_tokenizer)
{
    struct tokenizer *tokenizer = toy(NULL, METASPACE("first"));
    pthread_t thread;
    void *joined;

    assert_int_equal(pthread_create(&thread, NULL, encode_often, tokenizer), 0);

    struct token_list *ours = encode_often(tokenizer);

    detokenizer_free(detokenizer_new(tokenizer, ours->ids, ours->count, false));
    pthread_join(thread, &joined);
    assert_int_equal(ours->count, 2000);
    assert_true(token_list_holds(joined, 0, ours));
    token_list_free(ours);
    token_list_free(joined);
    free(ours);
    free(joined);
    tokenizer_close(tokenizer);
}

TEST(rolling_windows_score_each_token_once_with_all_the_context_that_fits)
{
    for (size_t n_tokens = 0; n_tokens < 12; n_tokens++) {
        for (size_t max_length = 1; max_length < 6; max_length++) {
            struct rolling_window window;
            size_t next = 1, number = 0;

            for (; rolling_window_at(&window, number, n_tokens, max_length); number++) {
                assert_int_equal(window.scored, next);
                assert_true(window.begin < window.scored);
                assert_int_equal(window.end - 1 - window.begin, size_min(max_length, n_tokens));
                next = window.end;
            }
            assert_int_equal(next, n_tokens + 1);
            assert_int_equal(number, size_ceil_div(n_tokens, max_length));
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(metaspace_marks_the_first_piece_or_all_or_none),
        cmocka_unit_test(a_leading_space_is_the_mark_under_metaspace_but_not_under_prepend),
        cmocka_unit_test(added_tokens_strip_whole_runs_of_space_and_respect_words),
        cmocka_unit_test(a_word_that_no_merge_makes_needs_ignore_merges),
        cmocka_unit_test(merges_go_from_the_left_in_either_spelling),
        cmocka_unit_test(an_unknown_character_is_its_bytes_or_unk_or_nothing),
        cmocka_unit_test(nfc_composes_as_unicode_9_did),
        cmocka_unit_test(a_long_run_of_marks_is_sorted),
        cmocka_unit_test(a_megabyte_of_one_character_is_encoded),
        cmocka_unit_test(a_long_word_is_merged_as_a_whole),
        cmocka_unit_test(patterns_mean_what_they_mean_to_oniguruma),
        cmocka_unit_test(a_pattern_that_would_differ_is_refused),
        cmocka_unit_test(a_search_that_gives_up_is_an_error_and_not_a_miss),
        cmocka_unit_test(what_is_not_implemented_is_refused_by_name),
        cmocka_unit_test(a_leading_space_is_kept_after_a_prompt),
        cmocka_unit_test(only_whole_characters_are_appended),
        cmocka_unit_test(a_prompt_that_ends_inside_a_character_leaks_nothing),
        cmocka_unit_test(a_hidden_token_or_an_id_without_one_leaves_the_text_around_it_alone),
        cmocka_unit_test(threads_share_a_tokenizer),
        cmocka_unit_test(rolling_windows_score_each_token_once_with_all_the_context_that_fits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
