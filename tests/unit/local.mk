# tests/unit/NAME.c needs only `UNIT_TESTS += tests/unit/NAME`.
check_PROGRAMS += $(UNIT_TESTS)
LDADD = $(ALIGN_LIBS) $(CMOCKA_LIBS)
LOG_DRIVER = $(TAP_DRIVER)
LOG_COMPILER = $(top_srcdir)/tests/unit/run-tap
EXTRA_DIST += tests/unit/run-tap
noinst_HEADERS += tests/unit/unit.h

UNIT_TESTS += tests/unit/engine
tests_unit_engine_SOURCES = tests/unit/engine.c tests/unit/fake_backend.c tests/unit/fake_backend.h
UNIT_TESTS += tests/unit/json
UNIT_TESTS += tests/unit/safetensors tests/unit/model

# The scalar reference, and the trials that hold any backend against it.
check_LIBRARIES += libtrial.a
libtrial_a_SOURCES = tests/unit/scalar.c tests/unit/scalar_pick.c tests/unit/scalar.h \
	tests/unit/trial.c tests/unit/trial_picks.c tests/unit/trial.h tests/unit/dice.h
UNIT_TESTS += tests/unit/cpu
tests_unit_cpu_LDADD = libtrial.a $(LDADD)
UNIT_TESTS += tests/unit/jinja tests/unit/chat
EXTRA_DIST += tests/fixtures/jinja/cases.txt tests/fixtures/jinja/cases.json
EXTRA_DIST += tests/fixtures/jinja/make-cases.py
UNIT_TESTS += tests/unit/base tests/unit/guard
THREAD_TESTS += tests/unit/json
if HAVE_STANDIN
UNIT_TESTS += tests/unit/cuda
tests_unit_cuda_SOURCES = tests/unit/cuda.c tests/unit/transcript.c tests/unit/transcript.h
endif
UNIT_TESTS += tests/unit/prompts
UNIT_TESTS += tests/unit/rows
UNIT_TESTS += tests/unit/resume tests/unit/runner
UNIT_TESTS += tests/unit/tokenizer
THREAD_TESTS += tests/unit/tokenizer
UNIT_TESTS += tests/unit/completion
UNIT_TESTS += tests/unit/gates
THREAD_TESTS += tests/unit/guard
UNIT_TESTS += tests/unit/math
UNIT_TESTS += tests/unit/pool
UNIT_TESTS += tests/unit/sampling
tests_unit_sampling_LDADD = libtrial.a $(LDADD)
THREAD_TESTS += tests/unit/cpu tests/unit/pool

# Only CI asks for this one. Its own kernels come first, so the linker leaves out the real ones.
EXTRA_PROGRAMS += tests/unit/simde
tests_unit_simde_SOURCES = tests/unit/simde.c tests/unit/simde_avx512.h $(CPU_KERNELS)
SIMDE_FLAGS = $(AM_CFLAGS) $(AVX2_FLAGS) -Wno-psabi -include tests/unit/simde_avx512.h
tests_unit_simde_CFLAGS = $(SIMDE_FLAGS) -DKERNELS_AVX512
tests_unit_simde_LDADD = libsimde512.a libsimde256.a libtrial.a $(LDADD)
EXTRA_LIBRARIES = libsimde512.a libsimde256.a
libsimde512_a_SOURCES = $(INTEGER_KERNELS)
libsimde512_a_CFLAGS = $(SIMDE_FLAGS) -DKERNELS_AVX512 -DKERNELS_VNNI
libsimde256_a_SOURCES = $(INTEGER_KERNELS)
libsimde256_a_CFLAGS = $(SIMDE_FLAGS) -DKERNELS_AVX2 -DKERNELS_VNNI
UNIT_TESTS += tests/unit/bench
