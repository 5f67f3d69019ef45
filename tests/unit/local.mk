# tests/unit/NAME.c needs only `UNIT_TESTS += tests/unit/NAME`.
check_PROGRAMS += $(UNIT_TESTS)
LDADD = $(ALIGN_LIBS) $(CMOCKA_LIBS)
LOG_DRIVER = $(TAP_DRIVER)
LOG_COMPILER = $(top_srcdir)/tests/unit/run-tap
EXTRA_DIST += tests/unit/run-tap
noinst_HEADERS += tests/unit/unit.h

UNIT_TESTS += tests/unit/adapters tests/unit/base tests/unit/bench tests/unit/block \
	tests/unit/chat tests/unit/completion tests/unit/cpu tests/unit/cuda_fit tests/unit/drafts \
	tests/unit/engine tests/unit/gates tests/unit/grammar tests/unit/guard tests/unit/jinja \
	tests/unit/json tests/unit/kv_budget tests/unit/math tests/unit/matrix tests/unit/model \
	tests/unit/placement tests/unit/pool tests/unit/prompts tests/unit/reply tests/unit/resume \
	tests/unit/routing tests/unit/rows tests/unit/runner tests/unit/safetensors \
	tests/unit/sampling tests/unit/tokenizer
if HAVE_CUDA
UNIT_TESTS += tests/unit/cuda_tiling
endif
if HAVE_STANDIN
UNIT_TESTS += tests/unit/cuda tests/unit/cuda_absent tests/unit/cuda_adapters \
	tests/unit/cuda_block
endif

THREAD_TESTS += tests/unit/cpu tests/unit/guard tests/unit/json tests/unit/pool \
	tests/unit/tokenizer

tests_unit_engine_SOURCES = tests/unit/engine.c tests/unit/fake_backend.c tests/unit/fake_backend.h
tests_unit_cuda_SOURCES = tests/unit/cuda.c tests/unit/cuda_models.c tests/unit/cuda_models.h \
	tests/unit/transcript.c tests/unit/transcript.h
tests_unit_cuda_absent_SOURCES = tests/unit/cuda_absent.c src/cuda/absent.c
tests_unit_cuda_adapters_SOURCES = tests/unit/adapters.c
tests_unit_cuda_adapters_CPPFLAGS = $(AM_CPPFLAGS) -DWITH_CUDA=1

# The scalar reference, and the trials that hold any backend against it.
check_LIBRARIES += libtrial.a
libtrial_a_SOURCES = tests/unit/dice.h tests/unit/scalar.c tests/unit/scalar.h \
	tests/unit/scalar_mixers.c tests/unit/scalar_pick.c tests/unit/scalar_products.c \
	tests/unit/scalar_run.h tests/unit/trial.c tests/unit/trial.h tests/unit/trial_models.c \
	tests/unit/trial_picks.c
tests_unit_block_LDADD = libtrial.a $(LDADD)
tests_unit_cpu_LDADD = libtrial.a $(LDADD)
tests_unit_cuda_block_LDADD = libtrial.a $(LDADD)
tests_unit_routing_LDADD = libtrial.a $(LDADD)
tests_unit_sampling_LDADD = libtrial.a $(LDADD)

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
