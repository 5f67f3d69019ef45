# Adapters that share steps.
UNIT_TESTS += tests/unit/adapters

if HAVE_STANDIN
UNIT_TESTS += tests/unit/cuda_adapters
endif
tests_unit_cuda_adapters_SOURCES = tests/unit/adapters.c
tests_unit_cuda_adapters_CPPFLAGS = $(AM_CPPFLAGS) -DWITH_CUDA=1
