# Of src/serve.
dist_man_MANS += man/align-serve.1
BATS_TESTS += tests/serve.bats tests/serve-guards.bats tests/serve-trainer.bats
THREAD_TESTS += tests/serve.bats tests/serve-guards.bats tests/serve-trainer.bats
EXTRA_DIST += tests/serve.bash
OUTSIDE_TESTS += tests/outside/serve.bats
EXTRA_DIST += tests/outside/serve_clients.py contrib/bench/serve
FUZZERS += tests/fuzz/serve
