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

# For a build under AddressSanitizer.  It leaves out the tests whose time goes to scripts, or to
# the stand-in's kernels.
NO_MEMORY_TESTS = tests/completion.bats tests/equivalent.bats tests/fetch-model.bats \
	tests/gpu-check.bats tests/jq.bats tests/make.bats tests/manual.bats tests/parallel.bats \
	tests/report.bats tests/sbatch.bats tests/tasks.bats \
	tests/cards.bats tests/cuda-block.bats tests/cuda-models.bats tests/cuda-work.bats \
	tests/unit/cuda tests/unit/cuda_block tests/unit/cuda_exact
.PHONY: check-memory
check-memory:
	$(MAKE) $(AM_MAKEFLAGS) check \
		TESTS="$$(printf '%s\n' $(TESTS) | grep -vxF "$$(printf '%s\n' $(NO_MEMORY_TESTS))" | xargs)"

# Builds the package twice more, so it is no part of `make check`.
.PHONY: check-install
check-install:
	ALIGN_BUILDDIR='$(abs_top_builddir)' $(BATS) --print-output-on-failure \
		$(top_srcdir)/tests/install.bats
EXTRA_DIST += tests/install.bats

BATS_TESTS += tests/adapters.bats tests/advice.bats tests/answers.bats tests/bench.bats \
	tests/block.bats tests/cards.bats tests/checkpoint.bats tests/commands.bats \
	tests/completion.bats tests/configs.bats tests/constraints.bats tests/conversations.bats \
	tests/cuda-block.bats tests/cuda-work.bats tests/drafts.bats tests/equivalent.bats \
	tests/families.bats tests/family-promise.bats tests/fetch-model.bats tests/fingerprint.bats \
	tests/finished-work.bats tests/generate.bats tests/gpu-check.bats tests/guards.bats \
	tests/jq.bats tests/make.bats tests/manual.bats tests/masks.bats tests/merge.bats \
	tests/mtp.bats tests/numerics.bats tests/output.bats tests/parallel.bats \
	tests/post-training.bats tests/promise.bats tests/prompt-files.bats tests/quantized.bats \
	tests/replies-jq.bats tests/replies.bats tests/report.bats tests/resume.bats tests/run.bats \
	tests/samplers.bats tests/sbatch.bats tests/serve-guards.bats tests/serve-trainer.bats \
	tests/serve.bats tests/spec.bats tests/stored.bats tests/tasks.bats tests/throughput.bats \
	tests/tokenize.bats tests/verify.bats tests/window.bats

THREAD_TESTS += tests/fingerprint.bats tests/generate.bats tests/run.bats \
	tests/serve-guards.bats tests/serve-trainer.bats tests/serve.bats

EXTRA_DIST += tests/fixtures/answers.txt tests/fixtures/draft tests/fixtures/evals \
	tests/fixtures/families tests/fixtures/format-1 tests/fixtures/gpt2 \
	tests/fixtures/jinja/cases.json tests/fixtures/jinja/cases.txt \
	tests/fixtures/jinja/make-cases.py tests/fixtures/llama tests/fixtures/make-checkpoints.py \
	tests/fixtures/make-families.py tests/fixtures/make-mtp.py tests/fixtures/make-tuned.py \
	tests/fixtures/metaspace tests/fixtures/mistral tests/fixtures/mtp tests/fixtures/qwen2 \
	tests/fixtures/qwen3 tests/fixtures/qwen3_5 tests/fixtures/qwen3_5_text \
	tests/fixtures/stored-1666f90 tests/fixtures/tuned tests/fixtures/variants \
	tests/fixtures/workflows

EXTRA_DIST += tests/checkpoints.bash tests/conversations.bash tests/jq.bash tests/mock-hub \
	tests/serve.bash tests/slurm.bats tests/sshd.bats tests/streams.bash tests/watched-generate \
	tests/workflows.bash

check_PROGRAMS += tests/no-locks tests/grammar-walk
tests_no_locks_LDADD =
tests_grammar_walk_LDADD = $(ALIGN_LIBS)

# The manual's arithmetic, written a second time.  It links nothing of align.
check_PROGRAMS += tests/spec/exact
tests_spec_exact_SOURCES = tests/spec/adapter.c tests/spec/arithmetic.c \
	tests/spec/attention.c tests/spec/block.c tests/spec/checkpoint.c tests/spec/experts.c \
	tests/spec/filters.c tests/spec/layers.c tests/spec/linear.c tests/spec/main.c \
	tests/spec/model.c tests/spec/pick.c tests/spec/rotation.c tests/spec/spec.h \
	tests/spec/stored.c tests/spec/vector.c
tests_spec_exact_LDADD = $(CJSON_LIBS)
