TESTS = $(UNIT_TESTS) $(BATS_TESTS)
TEST_EXTENSIONS = .bats
TAP_DRIVER = env AM_TAP_AWK='$(AWK)' $(SHELL) $(top_srcdir)/contrib/build-aux/tap-driver.sh
BATS_LOG_DRIVER = $(TAP_DRIVER)
BATS_LOG_COMPILER = $(BATS) --tap --print-output-on-failure

AM_TESTS_ENVIRONMENT = \
	export ALIGN_SRCDIR='$(abs_top_srcdir)' ALIGN_BUILDDIR='$(abs_top_builddir)';

EXTRA_DIST += tests/helpers.bash $(BATS_TESTS)

# For a build under ThreadSanitizer.
.PHONY: check-threads
check-threads:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(THREAD_TESTS)'

# Builds the package twice more, so it is no part of `make check`.
.PHONY: check-install
check-install:
	ALIGN_BUILDDIR='$(abs_top_builddir)' $(BATS) --print-output-on-failure \
		$(top_srcdir)/tests/install.bats
EXTRA_DIST += tests/install.bats

BATS_TESTS += tests/fetch-model.bats
EXTRA_DIST += tests/mock-hub


EXTRA_DIST += tests/fixtures/make-checkpoints.py tests/fixtures/variants tests/fixtures/draft
EXTRA_DIST += tests/fixtures/llama tests/fixtures/mistral tests/fixtures/qwen2 tests/fixtures/qwen3
EXTRA_DIST += tests/fixtures/gpt2 tests/fixtures/qwen3_5 tests/fixtures/qwen3_5_text
EXTRA_DIST += tests/checkpoints.bash
BATS_TESTS += tests/commands.bats tests/guards.bats
BATS_TESTS += tests/merge.bats
BATS_TESTS += tests/output.bats
EXTRA_DIST += tests/streams.bash
EXTRA_DIST += tests/fixtures/metaspace
BATS_TESTS += tests/tokenize.bats

BATS_TESTS += tests/generate.bats tests/promise.bats tests/run.bats
THREAD_TESTS += tests/run.bats
BATS_TESTS += tests/families.bats tests/checkpoint.bats tests/fingerprint.bats
THREAD_TESTS += tests/fingerprint.bats
BATS_TESTS += tests/resume.bats tests/finished-work.bats tests/stored.bats tests/advice.bats
EXTRA_DIST += tests/fixtures/stored-1666f90
check_PROGRAMS += tests/no-locks
tests_no_locks_LDADD =
BATS_TESTS += tests/prompt-files.bats
EXTRA_DIST += tests/fixtures/format-1
BATS_TESTS += tests/verify.bats
BATS_TESTS += tests/jq.bats tests/make.bats tests/parallel.bats
EXTRA_DIST += tests/workflows.bash tests/watched-generate tests/slurm.bats
THREAD_TESTS += tests/generate.bats
BATS_TESTS += tests/numerics.bats
BATS_TESTS += tests/bench.bats
BATS_TESTS += tests/manual.bats tests/completion.bats
BATS_TESTS += tests/gpu-check.bats
UNIT_TESTS += tests/unit/drafts
BATS_TESTS += tests/drafts.bats
