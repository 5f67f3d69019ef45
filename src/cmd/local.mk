libalign_a_SOURCES += src/cmd/cli.c src/cmd/cli.h
libalign_a_SOURCES += src/cmd/decode.c src/cmd/decode.h
libalign_a_SOURCES += src/cmd/fingerprint_check.c src/cmd/fingerprint_check.h
libalign_a_SOURCES += src/cmd/fingerprint_row.c src/cmd/fingerprint_row.h
libalign_a_SOURCES += src/cmd/flags.c src/cmd/flags.h
libalign_a_SOURCES += src/cmd/generate_run.c src/cmd/generate_run.h
libalign_a_SOURCES += src/cmd/length_stats.c src/cmd/length_stats.h
libalign_a_SOURCES += src/cmd/live_text.c src/cmd/live_text.h
libalign_a_SOURCES += src/cmd/opt_bench.c src/cmd/opt_bench.h
libalign_a_SOURCES += src/cmd/opt_checkpoint.c src/cmd/opt_checkpoint.h
libalign_a_SOURCES += src/cmd/opt_device.c src/cmd/opt_device.h
libalign_a_SOURCES += src/cmd/opt_generate.c src/cmd/opt_generate.h
libalign_a_SOURCES += src/cmd/opt_guard.c src/cmd/opt_guard.h
libalign_a_SOURCES += src/cmd/opt_output.c src/cmd/opt_output.h
libalign_a_SOURCES += src/cmd/opt_params.c src/cmd/opt_params.h
libalign_a_SOURCES += src/cmd/opt_prompt.c src/cmd/opt_prompt.h
libalign_a_SOURCES += src/cmd/opt_runtime.c src/cmd/opt_runtime.h
libalign_a_SOURCES += src/cmd/progress.c src/cmd/progress.h

bin_PROGRAMS += align-bench
align_bench_SOURCES = src/cmd/bench.c
align_bench_LDADD = $(ALIGN_LIBS)

bin_PROGRAMS += align-fingerprint
align_fingerprint_SOURCES = src/cmd/fingerprint.c
align_fingerprint_LDADD = $(ALIGN_LIBS)

bin_PROGRAMS += align-generate
align_generate_SOURCES = src/cmd/generate.c
align_generate_LDADD = $(ALIGN_LIBS)

bin_PROGRAMS += align-merge
align_merge_SOURCES = src/cmd/merge.c
align_merge_LDADD = $(ALIGN_LIBS)

bin_PROGRAMS += align-tokenize
align_tokenize_SOURCES = src/cmd/tokenize.c
align_tokenize_LDADD = $(ALIGN_LIBS)

bin_PROGRAMS += align-verify
align_verify_SOURCES = src/cmd/verify.c
align_verify_LDADD = $(ALIGN_LIBS)

bin_PROGRAMS += align-serve
align_serve_SOURCES = src/cmd/serve.c
align_serve_LDADD = $(ALIGN_LIBS) $(MHD_LIBS)
