# One non-recursive build.  Each folder's local.mk appends to the lists begun here.

# There is no config.h: what configure finds reaches every file as flags.
AM_CPPFLAGS = -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -I$(top_srcdir)/src -I$(top_srcdir) \
	$(DEP_CFLAGS) $(CMOCKA_CFLAGS)

# A contracted multiply-add rounds once, not twice, and would change results.
# A target with CFLAGS of its own must repeat $(AM_CFLAGS).
AM_CFLAGS = -std=gnu11 -ffp-contract=off -pthread \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla \
	-Wno-missing-field-initializers $(WERROR_CFLAGS)

# All of src/ but the mains is one archive, so a program links only what it uses.
noinst_LIBRARIES = libalign.a
libalign_a_SOURCES =

# Archives that libalign.a calls into, such as one for each instruction set.
KERNEL_LIBS =

# What a command links.  The default LDADD, in tests/unit/local.mk, adds cmocka.
ALIGN_LIBS = libalign.a $(KERNEL_LIBS) $(DEP_LIBS)

bin_PROGRAMS =
noinst_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
check_LIBRARIES =
check_DATA =
noinst_HEADERS =
dist_man_MANS =
dist_pkgdata_DATA =
dist_pkgdata_SCRIPTS =
BUILT_SOURCES =
CLEANFILES =
EXTRA_DIST =

# cmocka programs, bats files, and the bats files that need Python or real models.
UNIT_TESTS =
BATS_TESTS =
OUTSIDE_TESTS =

# Those of the first two lists that run several threads.
THREAD_TESTS =

include kernels/local.mk
include kernels/cpu/local.mk
include kernels/cuda/local.mk
include src/base/local.mk
include src/format/local.mk
include src/tokenizer/local.mk
include src/jinja/local.mk
include src/plan/local.mk
include src/model/local.mk
include src/cpu/local.mk
include src/cuda/local.mk
include src/engine/local.mk
include src/stream/local.mk
include src/chat/local.mk
include src/prompt/local.mk
include src/grammar/local.mk
include src/runtime/local.mk
include src/job/local.mk
include src/verify/local.mk
include src/bench/local.mk
include src/serve/local.mk
include src/cmd/local.mk
include man/local.mk
include contrib/local.mk
include contrib/lm-eval/local.mk
include contrib/workflows/local.mk
include contrib/workflows/tasks/local.mk
include tests/local.mk
include tests/unit/local.mk
include tests/outside/local.mk
include tests/standin/local.mk
include tests/fuzz/local.mk
