# The stand-in driver; see standin.h.  It is built for the tests and never installed.

# A card faults on a misaligned access, so the kernels trap on one.
AM_CXXFLAGS = -std=gnu++17 -ffp-contract=off -fno-strict-aliasing -fPIC -pthread $(STANDIN_CXXFLAGS) \
	-fno-semantic-interposition -Wall -Wextra -Wshadow=local -Wformat=2 -Wno-unknown-pragmas \
	-Wno-missing-field-initializers -Wno-maybe-uninitialized $(WERROR_CFLAGS)
standin_cppflags = $(AM_CPPFLAGS) $(CUDA_CPPFLAGS)
standin_kernel_flags = $(AM_CXXFLAGS) -fsanitize=alignment,bounds -fsanitize-undefined-trap-on-error
# Or a build with sanitizers would be linked without their library.
standin_link_flags = -fno-sanitize-undefined-trap-on-error

if HAVE_STANDIN
check_LIBRARIES += tests/standin/libcore.a
check_PROGRAMS += tests/standin/libcuda.so.1 tests/standin/libcublasLt.so.13
check_PROGRAMS += tests/standin/planted
endif

tests_standin_libcore_a_CPPFLAGS = $(standin_cppflags)
tests_standin_libcore_a_SOURCES = \
	tests/standin/context.cc tests/standin/context.h \
	tests/standin/fiber.cc tests/standin/fiber.h \
	tests/standin/grid.cc tests/standin/grid.h \
	tests/standin/launch.cc \
	tests/standin/memory.cc tests/standin/memory.h \
	tests/standin/standin.cc tests/standin/standin.h \
	tests/standin/stream.cc tests/standin/stream.h \
	tests/standin/transfer.cc

# Its signal handlers and fibers must survive a dlclose.
tests_standin_libcuda_so_1_SOURCES = \
	tests/standin/kernels.cc tests/standin/builtins.h tests/standin/pointers.h \
	tests/standin/ptx_twin.h
tests_standin_libcuda_so_1_CPPFLAGS = $(standin_cppflags)
tests_standin_libcuda_so_1_CXXFLAGS = $(standin_kernel_flags)
tests_standin_libcuda_so_1_LDFLAGS = $(standin_link_flags) -shared \
	-Wl,-soname,libcuda.so.1,-z,nodelete,-Bsymbolic \
	-Wl,--whole-archive,tests/standin/libcore.a,--no-whole-archive
tests_standin_libcuda_so_1_LDADD =
tests_standin_libcuda_so_1_DEPENDENCIES = tests/standin/libcore.a

tests_standin_libcublasLt_so_13_SOURCES = tests/standin/cublaslt.cc
tests_standin_libcublasLt_so_13_CPPFLAGS = $(standin_cppflags)
tests_standin_libcublasLt_so_13_CXXFLAGS = $(AM_CXXFLAGS) -ftree-vectorize -fvect-cost-model=dynamic
tests_standin_libcublasLt_so_13_LDFLAGS = -shared -Wl,-soname,libcublasLt.so.13,-z,nodelete
tests_standin_libcublasLt_so_13_LDADD = tests/standin/libcuda.so.1
tests_standin_libcublasLt_so_13_DEPENDENCIES = tests/standin/libcuda.so.1

tests_standin_planted_SOURCES = tests/standin/planted.cc
tests_standin_planted_CPPFLAGS = $(standin_cppflags)
tests_standin_planted_CXXFLAGS = $(standin_kernel_flags)
tests_standin_planted_LDADD = tests/standin/libcore.a
tests_standin_planted_LDFLAGS = $(standin_link_flags)

if HAVE_STANDIN
UNIT_TESTS += tests/unit/cuda_exact
tests_unit_cuda_exact_LDADD = libtrial.a $(LDADD)
endif
noinst_HEADERS += tests/standin/load.h

BATS_TESTS += tests/standin.bats tests/cuda.bats tests/cuda-models.bats
EXTRA_DIST += tests/standin/standin.bash tests/standin/rows.bash

tests/standin/libcuda_so_1-kernels.$(OBJEXT): tests/standin/all_kernels.h
tests/standin/all_kernels.h: $(srcdir)/kernels/cuda/local.mk
	$(AM_V_GEN)$(MKDIR_P) $(@D) && printf '#include "%s"\n' $(cuda_kernel_sources) >$@
CLEANFILES += tests/standin/all_kernels.h

.PHONY: standin
standin: tests/standin/libcuda.so.1 tests/standin/libcublasLt.so.13

tests_standin_libcore_a_SOURCES += tests/standin/tensor_core.cc tests/standin/tensor_core.h

# Holds that model of the tensor cores against results measured on real cards.
if HAVE_STANDIN
check_PROGRAMS += tests/standin/measured
endif
tests_standin_measured_SOURCES = tests/standin/measured.cc
tests_standin_measured_LDADD = tests/standin/libcore.a
