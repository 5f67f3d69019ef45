# The stand-in's tensor cores, and `block` numerics on them.

tests_standin_libcore_a_SOURCES += tests/standin/tensor_core.cc tests/standin/tensor_core.h

if HAVE_STANDIN
check_PROGRAMS += tests/standin/measured
endif
tests_standin_measured_SOURCES = tests/standin/measured.cc
tests_standin_measured_LDADD = tests/standin/libcore.a

OUTSIDE_TESTS += tests/outside/tensor-cores.bats

if HAVE_STANDIN
UNIT_TESTS += tests/unit/cuda_block
tests_unit_cuda_block_LDADD = libtrial.a $(LDADD)
endif
BATS_TESTS += tests/cuda-block.bats
