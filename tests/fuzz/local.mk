# libFuzzer targets.  tests/fuzz/NAME.c needs `FUZZERS += tests/fuzz/NAME`, and finds
# its first inputs in tests/fuzz/seeds/NAME/ and through tests/fuzz/NAME.seeds.
#
#   make fuzz                                  a short seeded run of each
#   make fuzz FUZZ=json FUZZ_SECONDS=600       a long run of some
FUZZERS =
FUZZ = $(FUZZERS:tests/fuzz/%=%)
FUZZ_SECONDS =
EXTRA_PROGRAMS += $(FUZZERS)
CLEANFILES += $(FUZZERS)
noinst_HEADERS += tests/fuzz/fuzz.h
EXTRA_DIST += tests/fuzz/run tests/fuzz/seeds

.PHONY: fuzz
fuzz:
	+$(top_srcdir)/tests/fuzz/run $(if $(FUZZ_SECONDS),--seconds $(FUZZ_SECONDS)) $(FUZZ)

distclean-local:
	rm -rf build-fuzz

FUZZERS += tests/fuzz/checkpoint tests/fuzz/config tests/fuzz/grammar tests/fuzz/jinja \
	tests/fuzz/json tests/fuzz/prompts tests/fuzz/reply tests/fuzz/requests \
	tests/fuzz/safetensors tests/fuzz/serve tests/fuzz/streams tests/fuzz/tokenizer
EXTRA_DIST += tests/fuzz/checkpoint.seeds tests/fuzz/config.seeds tests/fuzz/json.seeds \
	tests/fuzz/tokenizer.dict tests/fuzz/tokenizer.seeds
