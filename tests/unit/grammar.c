/* Patterns and schemas: what they take, what they refuse, and their masks. */
#include "grammar/grammar.h"

#include "tests/unit/unit.h"

/* A SOURCE that starts with { is a schema, written with ' for ". */
static char *with_quotes(const char *text)
{
    char *copy = xstrdup(text);

    for (char *at = copy; (at = strchr(at, '\''));)
        *at = '"';
    return copy;
}

static struct grammar *compile(const char *source, struct error *err)
{
    char *text = with_quotes(source);
    struct grammar *grammar = NULL;
    struct json *schema = NULL;

    if (*text != '{')
        grammar_from_pattern(&grammar, text, strlen(text), err);
    else if (json_parse(&schema, NULL, text, strlen(text), NULL, err) == 0)
        grammar_from_schema(&grammar, schema, err);
    json_free(schema);
    free(text);
    return grammar;
}

/* Each of TEXTS, which end with NULL, must fit unless it starts with !. */
static void check(const char *source, const char *const *texts)
{
    struct error err;
    struct grammar *grammar = compile(source, &err);

    if (!grammar)
        fail_msg("%s: %s", source, err.message);
    for (; *texts; texts++) {
        char *text = with_quotes(*texts + (**texts == '!'));

        if (grammar_accepts(grammar, grammar_read(grammar, GRAMMAR_START, text, strlen(text))) ==
            (**texts == '!'))
            fail_msg("%s: wrong about %s", source, *texts);
        free(text);
    }
    grammar_free(grammar);
}

#define CHECK(source, ...) check(source, (const char *const[]){__VA_ARGS__, NULL})

TEST(a_pattern_must_match_the_whole_text)
{
    CHECK("^(yes|no)$", "yes", "no", "!", "!yes ", "!n");
    CHECK("a{2,3}?b{,1}c{x", "aac{x", "aaabc{x", "!ac{x", "!aaaac{x");
    CHECK("[]a-c\\-]+[^\\n]", "]-b\r", "aé", "a😀", "!a\n", "!d.");
    CHECK("(?P<n>\\u00e9|\\ud83d\\ude00)*", "", "é😀é", "!e", "!\xc3");
    CHECK("\\p{Lu}\\P{L}", "É1", "!é1", "!Éa");
    CHECK(".", "\x7f", "\xf4\x8f\xbf\xbf", "!\xed\xa0\x80", "!\xc0\x80", "!\xf4\x90\x80\x80");
}

TEST(a_class_holds_only_what_python_and_ecmascript_agree_on)
{
    CHECK("\\d\\w", "1a", "!٣a", "!1é");
    CHECK("\\D\\W[^\\s]", "a!é", "!٣!a", "!aéa", "!a!\xc2\xa0");
}

TEST(numbers_keep_their_bounds_when_they_are_read)
{
    CHECK("{'type':'integer','minimum':-5,'exclusiveMaximum':1.2e2}", "-5", "0", "119", "!120",
          "!-6", "!01", "!1.5", "!1000");
    CHECK("{'type':'number','exclusiveMinimum':0,'exclusiveMaximum':1}", "0.5", "0.00001",
          "0.9999999999999999", "!0.99999999999999999999", "!0", "!-0.0", "!1.0", "!5e-1");
    CHECK("{'type':'number','minimum':-0.25,'maximum':-0}", "-0.25", "-0.2500", "0", "-0.0",
          "!-0.251", "!0.01");
    CHECK("{'type':'number'}", "-1.5e-07", "1E+22", "!1.", "!.5", "!1e999");
    CHECK("{'type':'integer','multipleOf':7}", "0", "-14", "700000000000000000007", "!15");
    CHECK("{'type':'integer','enum':[1.0,2.5,9007199254740993]}", "1", "9007199254740993", "!2.5");
}

TEST(strings_count_characters_however_they_are_spelled)
{
    CHECK("{'type':'string','minLength':2,'maxLength':2}", "'\\ud83d\\uDE00\\n'", "'é\\\\'", "!'é'",
          "!'abc'", "!'a\n'", "!'\\ud83da'");
    CHECK("{'type':'string','maxLength':4000000000}", "'abc'");
    CHECK("{'type':'string','pattern':'b+$','maxLength':3}", "'abb'", "!'aabb'", "!'ba'");
    CHECK("{'type':'string','format':'date'}", "'2000-02-29'", "!'1900-02-29'", "!'2023-04-31'");
    CHECK("{'type':'string','format':'email'}", "'first.last@mail.example.org'", "!'a@b'");
    CHECK("{'type':'string','format':'uri'}", "'https://example.org/a?b=%20#c'", "!'a b'");
    CHECK("{'type':'string','format':'duration'}", "'P1Y2MT3H'", "'P4W'", "!'P'", "!'P1YT'");
}

TEST(objects_have_their_keys_in_order_and_bounded_white_space)
{
    CHECK("{'type':'object','properties':{'a':{},'b':{}},'required':['b']}", "{'b':1}",
          "{ 'a': [],\n\t'b':{'c':null}\n}", "!{}", "!{'b':1,'a':1}", "!{'b':1,'c':1}", "!{'b':1,}",
          "!{  'b':1}", "!{\n\n'b':1}", "! {'b':1}", "!{'b':1} ");
    CHECK("{'properties':{'a':{'const':1}},'additionalProperties':{'const':2}}", "{'a':1,'ab':2}",
          "{'':2}", "!{'a':2}", "!{'a':1,'a':2}");
    CHECK("{'patternProperties':{'^x':{'const':1}},'maxProperties':1}", "{'xy':1}", "!{'xy':2}",
          "!{'x':1,'xy':1}");
    CHECK("{'$ref':'#/$defs/a~1%20b','maxItems':2,'$defs':{'a/ b':{'prefixItems':[{'const':0}],"
          "'minItems':1}}}",
          "[0]", "[0, 'x']", "![]", "![1]", "![0,1,2]");
}

TEST(an_ambiguous_schema_stays_small_at_any_depth)
{
    struct error err;
    struct grammar *grammar =
        compile("{'anyOf':[{'type':'array','prefixItems':[{'$ref':'#'},{'const':1}]},"
                "{'type':'array','prefixItems':[{'$ref':'#'},{'const':2}]}]}",
                &err);
    uint32_t at = GRAMMAR_START;

    for (int i = 0; i < 1000; i++)
        at = grammar_read(grammar, at, "[", 1);
    at = grammar_read(grammar, at, "]", 1);
    for (int i = 1; i < 1000; i++)
        at = grammar_read(grammar, at, i % 3 ? ",1]" : ",2]", 3);
    assert_true(grammar_accepts(grammar, at));
    assert_false(grammar_continues(grammar, at));
    assert_in_range(grammar_bytes(grammar), 1, 16 << 20);
    grammar_free(grammar);
}

TEST(what_cannot_be_done_is_refused_by_name)
{
    static const char *const cases[][2] = {
        {"(a)\\1", "backreference"},
        {"a(?=b)", "lookahead"},
        {"\\bword", "word boundary"},
        {"(?i)a", "flags"},
        {"a++", "possessive"},
        {"(a", "never closed"},
        {"[b-a]", "backwards"},
        {"a^b", "no text fits"},
        {"(a|b)*a(a|b){40}", "too large"},
        {"((a{1000}){1000}){1000}", "too large"},
        {"{'properties':{'a':{'not':{}}}}", "#/properties/a/not is not supported"},
        {"{'uniqueItems':true}", "#/uniqueItems must be false"},
        {"{'format':'colour'}", "#/format is not supported for colour"},
        {"{'multipleOf':0.1}", "#/multipleOf must be a whole number"},
        {"{'type':'text'}", "#/type must be null, boolean"},
        {"{'items':[{}]}", "#/items must be a schema, not an array"},
        {"{'$ref':'https://example.org/a'}", "#/$ref must be a pointer into this schema"},
        {"{'anyOf':[{'$ref':'#'},{'type':'null'}]}", "leads back to itself"},
        {"{'oneOf':[{'type':'integer'},{'minimum':2}]}", "oneOf"},
        {"{'type':'object','minProperties':2}", "minProperties"},
        {"{'type':'integer','minimum':0.2,'maximum':0.8}", "no text fits"},
        {"{'type':'object','required':['a'],'properties':{'a':{'$ref':'#'}}}", "no text fits"},
        {"{'type':'string','pattern':'(a)\\\\1'}", "backreference"},
        {"{'minimum':1e999}", "out of range"},
    };
    struct error err;

    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        assert_null(compile(cases[i][0], &err));
        assert_int_equal(err.status, STATUS_DATA);
        assert_contains(err.message, cases[i][1]);
    }
}

static const char *const tokens[] = {"a😀",
                                     "aaaaaaaaaaaaaaaaaaaaaaaé",
                                     "aaaaaaaaaaaaaaaaaaaaaaaaa",
                                     "",
                                     "\"",
                                     "a",
                                     "ab",
                                     "a",
                                     "\"a\"",
                                     "\",",
                                     "\xc3",
                                     "\xa9\"",
                                     "[",
                                     "]",
                                     "\"]",
                                     "b\"",
                                     "abb",
                                     " ",
                                     "[\""};

static void append_token(struct buffer *out, const void *context, int32_t id)
{
    (void)context;
    buffer_append_string(out, tokens[id % ARRAY_SIZE(tokens)]);
}

static void check_masks(const char *source)
{
    struct error err;
    struct grammar *grammar = compile(source, &err);
    struct lexicon *lexicon = lexicon_new(64, append_token, NULL);
    uint32_t at = GRAMMAR_START;
    unsigned seed = 1;

    for (int step = 0; step < 500; step++) {
        uint32_t after[64];
        int32_t id;

        for (id = 0; id < 64; id++) {
            const char *token = tokens[id % ARRAY_SIZE(tokens)];

            after[id] = *token ? grammar_read(grammar, at, token, strlen(token)) : GRAMMAR_DEAD;
            assert_int_equal(grammar_mask(grammar, at, lexicon)[id / 32] >> id % 32 & 1,
                             after[id] != GRAMMAR_DEAD);
        }
        do
            id = rand_r(&seed) % 64;
        while (after[id] == GRAMMAR_DEAD);
        at = grammar_mask(grammar, after[id], lexicon) ? after[id] : GRAMMAR_START;
    }
    lexicon_free(lexicon);
    grammar_free(grammar);
}

TEST(a_mask_holds_exactly_the_tokens_that_fit)
{
    check_masks("{'type':'array','items':{'type':'string','maxLength':2}}");
    check_masks("{'type':'string','minLength':20,'maxLength':30}");
    check_masks("[\\x00-\\U0010ffff][^😀]{0,25}");
    check_masks("([^a]{3}a)*");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pattern_must_match_the_whole_text),
        cmocka_unit_test(a_class_holds_only_what_python_and_ecmascript_agree_on),
        cmocka_unit_test(numbers_keep_their_bounds_when_they_are_read),
        cmocka_unit_test(strings_count_characters_however_they_are_spelled),
        cmocka_unit_test(objects_have_their_keys_in_order_and_bounded_white_space),
        cmocka_unit_test(an_ambiguous_schema_stays_small_at_any_depth),
        cmocka_unit_test(what_cannot_be_done_is_refused_by_name),
        cmocka_unit_test(a_mask_holds_exactly_the_tokens_that_fit),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
