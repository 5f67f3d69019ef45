# Tests against outside references.  They take the interpreter from $PYTHON and
# the data folder from $ALIGN_TEST_DATA, and skip when either is missing.
.PHONY: check-outside
check-outside:
	$(MAKE) $(AM_MAKEFLAGS) check TESTS='$(OUTSIDE_TESTS)' TEST_SUITE_LOG=outside-suite.log

EXTRA_DIST += $(OUTSIDE_TESTS)
CLEANFILES += outside-suite.log $(OUTSIDE_TESTS:.bats=.log) $(OUTSIDE_TESTS:.bats=.trs)

OUTSIDE_TESTS += tests/outside/calls.bats tests/outside/chat.bats tests/outside/configs.bats \
	tests/outside/graders.bats tests/outside/grammar.bats tests/outside/lm-eval.bats \
	tests/outside/models.bats tests/outside/peers.bats tests/outside/samplers.bats \
	tests/outside/serve.bats tests/outside/spec.bats tests/outside/tensor-cores.bats \
	tests/outside/tokenizer.bats tests/outside/tuned.bats

EXTRA_DIST += tests/outside/compare_answers.py tests/outside/compare_chat.py \
	tests/outside/compare_configs.py tests/outside/compare_equivalent.py \
	tests/outside/compare_graders.py tests/outside/compare_grammar.py \
	tests/outside/compare_prompts.py tests/outside/compare_samplers.py \
	tests/outside/compare_tokenizer.py tests/outside/lm-eval-tasks \
	tests/outside/lm_eval_runs.py tests/outside/round_trip_calls.py \
	tests/outside/serve_clients.py tests/outside/train_lora.py
