dist_man_MANS += man/align-adapters.7 man/align-bench.1 man/align-chat.7 man/align-cuda.7 \
	man/align-fingerprint.1 man/align-generate.1 man/align-internals.7 man/align-jsonl.5 \
	man/align-lm-eval.7 man/align-merge.1 man/align-models.7 man/align-numerics.7 \
	man/align-output.7 man/align-performance.7 man/align-post-training.7 man/align-serve.1 \
	man/align-tasks.7 man/align-tokenize.1 man/align-verify.1 man/align-workflows.7 man/align.7
