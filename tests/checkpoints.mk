# The tests, fixtures and page of adapters, classifiers and quantized checkpoints.
BATS_TESTS += tests/adapters.bats tests/quantized.bats
EXTRA_DIST += tests/fixtures/make-tuned.py tests/fixtures/tuned
dist_man_MANS += man/align-adapters.7
OUTSIDE_TESTS += tests/outside/tuned.bats
EXTRA_DIST += tests/outside/train_lora.py
UNIT_TESTS += tests/unit/matrix
FUZZERS += tests/fuzz/checkpoint
EXTRA_DIST += tests/fuzz/checkpoint.seeds
