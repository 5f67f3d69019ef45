# The version is worked out at every make, and compiled again only when it has changed.
libalign_a_SOURCES += src/base/version.c src/base/version.h
EXTRA_DIST += contrib/version
BUILT_SOURCES += version.inc
CLEANFILES += version.inc
print_version = $(top_srcdir)/contrib/version $(PACKAGE_VERSION)
.PHONY: always
src/base/version.$(OBJEXT): version.inc
version.inc: always
	@new=\"$$($(print_version))\" && { echo "$$new" | cmp -s - $@ || echo "$$new" >$@; }
dist-hook:
	$(AM_V_GEN)$(print_version) >$(distdir)/.tarball-version

# For benchmarks; not installed.
noinst_PROGRAMS += random-checkpoint
random_checkpoint_SOURCES = contrib/random-checkpoint.c
random_checkpoint_LDADD = $(ALIGN_LIBS)
noinst_PROGRAMS += divergence
divergence_SOURCES = contrib/divergence.c
divergence_LDADD = $(ALIGN_LIBS)

if HAVE_CUDA
lint_cuda = yes
endif

.PHONY: lint
lint: export LINT_CFLAGS = $(DEFS) $(AM_CPPFLAGS) $(CUDA_CPPFLAGS) $(CPPFLAGS) $(AM_CFLAGS) \
	-Isrc -I. -I$(abs_top_builddir)
lint: $(BUILT_SOURCES)
	@LINT_CUDA=$(lint_cuda) LINT_CACHE=$(abs_top_builddir)/.mypy_cache \
		$(top_srcdir)/contrib/lint $(FILES)

EXTRA_DIST += contrib/lint contrib/check-layers .clang-format .clang-tidy .shellcheckrc ruff.toml

EXTRA_DIST += contrib/quickstart contrib/need-packages contrib/demo
dist_pkgdata_SCRIPTS += contrib/fetch-model
dist_pkgdata_SCRIPTS += contrib/align-reference
EXTRA_DIST += contrib/bench/tokenizer

EXTRA_DIST += contrib/gpu-bundle contrib/gpu-check contrib/gpu-peer
CLEANFILES += align-gpu-check.tar.gz
gpu_programs = align-generate align-bench random-checkpoint tests/unit/cuda tests/unit/cuda_exact
gpu_programs += tests/unit/cuda_block
.PHONY: gpu-bundle
gpu-bundle: $(gpu_programs)
	$(AM_V_GEN)$(srcdir)/contrib/gpu-bundle align-gpu-check $(gpu_programs)

# bash-completion loads the file that has the command's name.
completiondir = $(datadir)/bash-completion/completions
EXTRA_DIST += contrib/completion/align.bash
.PHONY: install-completion uninstall-completion
install-data-local: install-completion
install-completion:
	$(MKDIR_P) '$(DESTDIR)$(completiondir)'
	for name in $(bin_PROGRAMS); do \
		$(INSTALL_DATA) $(top_srcdir)/contrib/completion/align.bash \
			'$(DESTDIR)$(completiondir)'/$$name || exit; \
	done
uninstall-local: uninstall-completion
uninstall-completion:
	for name in $(bin_PROGRAMS); do rm -f '$(DESTDIR)$(completiondir)'/$$name || exit; done

EXTRA_DIST += contrib/bench/lm-eval
EXTRA_DIST += contrib/bench/peers contrib/bench/peer
EXTRA_DIST += contrib/bench/constraints contrib/bench/reform contrib/bench/serve
