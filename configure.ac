AC_PREREQ([2.69])
AC_INIT([align], [0.1.0])
AC_CONFIG_SRCDIR([src/base/error.h])
AC_CONFIG_AUX_DIR([contrib/build-aux])
AC_REQUIRE_AUX_FILE([tap-driver.sh])
AC_CANONICAL_HOST
AM_INIT_AUTOMAKE([1.14 foreign subdir-objects tar-ustar -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AC_PROG_AWK
AC_PROG_RANLIB
: "${AR_FLAGS=cr}"
AC_SUBST([ARFLAGS], [$AR_FLAGS])
AM_PROG_AR

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [WERROR_CFLAGS=-Werror])
AC_SUBST([WERROR_CFLAGS])

# Libraries.  Every missing one is collected, so that one run names them all.

m4_ifndef([PKG_PROG_PKG_CONFIG],
  [m4_fatal([pkg-config's macros are missing (Debian package pkg-config)])])
PKG_PROG_PKG_CONFIG
AS_IF([test -z "$PKG_CONFIG"],
  [AC_MSG_ERROR([pkg-config is missing (Debian package pkg-config)])])

dnl ALIGN_MISSING(WHAT, DEBIAN-PACKAGE)
AC_DEFUN([ALIGN_MISSING],
  [missing="$missing
  $1 (Debian package $2)"
  missing_packages="$missing_packages $2"])

dnl ALIGN_REQUIRE(PREFIX, PKG-CONFIG-MODULE, DEBIAN-PACKAGE)
AC_DEFUN([ALIGN_REQUIRE],
  [PKG_CHECK_MODULES([$1], [$2],
    [DEP_CFLAGS="$DEP_CFLAGS $$1_CFLAGS" DEP_LIBS="$DEP_LIBS $$1_LIBS"],
    [ALIGN_MISSING([$2], [$3])])])

missing= missing_packages= DEP_CFLAGS= DEP_LIBS=
ALIGN_REQUIRE([CJSON], [libcjson], [libcjson-dev])
ALIGN_REQUIRE([PCRE2], [libpcre2-8], [libpcre2-dev])
ALIGN_REQUIRE([UTF8PROC], [libutf8proc], [libutf8proc-dev])
ALIGN_REQUIRE([XXHASH], [libxxhash >= 0.8.0], [libxxhash-dev])
ALIGN_REQUIRE([CRYPTO], [libcrypto], [libssl-dev])
ALIGN_REQUIRE([ARCHIVE], [libarchive], [libarchive-dev])
ALIGN_REQUIRE([NUMA], [numa], [libnuma-dev])
PKG_CHECK_MODULES([MHD], [libmicrohttpd >= 0.9.71], [DEP_CFLAGS="$DEP_CFLAGS $MHD_CFLAGS"],
  [ALIGN_MISSING([libmicrohttpd], [libmicrohttpd-dev])])
AC_CHECK_LIB([csv], [csv_init], [DEP_LIBS="$DEP_LIBS -lcsv"], [ALIGN_MISSING([libcsv], [libcsv-dev])])
AC_CHECK_HEADER([Random123/philox.h], [], [ALIGN_MISSING([Random123], [librandom123-dev])])
AC_CHECK_HEADER([argp.h], [], [ALIGN_MISSING([glibc's argp], [libc6-dev])])
AS_IF([test -n "$missing"], [AC_MSG_ERROR([these libraries are missing:$missing
On Debian: apt-get install$missing_packages])])
# Under -Og, GCC refuses the inlining that xxHash 0.8.1 demands, and no macro tells -Og from -O2.
AS_CASE([" $CFLAGS "], [*" -Og "*], [DEP_CFLAGS="$DEP_CFLAGS -DXXH_NO_INLINE_HINTS=1"])
AC_SUBST([DEP_CFLAGS])
AC_SUBST([DEP_LIBS])
AC_SEARCH_LIBS([fmaf], [m])
AC_SEARCH_LIBS([dlopen], [dl])

# The CPU kernels are built for each instruction set of the architecture.

AM_CONDITIONAL([HOST_X86_64], [test "$host_cpu" = x86_64])
AM_CONDITIONAL([HOST_AARCH64], [test "$host_cpu" = aarch64])
AC_MSG_CHECKING([whether the compiler has AVX-VNNI])
saved_cflags=$CFLAGS CFLAGS="$CFLAGS -mavxvnni"
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <immintrin.h>
__m256i dot(__m256i x) { return _mm256_dpwssd_avx_epi32(x, x, x); }]])],
  [have_avx_vnni=yes; AC_DEFINE([HAVE_AVX_VNNI])], [have_avx_vnni=no])
CFLAGS=$saved_cflags
AC_MSG_RESULT([$have_avx_vnni])
AM_CONDITIONAL([HAVE_AVX_VNNI], [test "$have_avx_vnni" = yes])

# CUDA.  Only nvcc and the toolkit's headers are needed: the libraries are opened at run time.

AC_ARG_WITH([cuda],
  [AS_HELP_STRING([--without-cuda], [leave out the CUDA backend (default: build it if nvcc works)])],
  [], [with_cuda=check])
AC_ARG_WITH([cuda-archs],
  [AS_HELP_STRING([--with-cuda-archs=LIST],
    [compute capabilities to compile for, ascending (default: 80,86,89,90)])],
  [], [with_cuda_archs=80,86,89,90])
AC_ARG_VAR([NVCC], [the CUDA compiler, release 12.3 or later])
AC_ARG_VAR([NVCCFLAGS], [more flags for it])
have_cuda=no
AS_IF([test "$with_cuda" != no],
  [AC_PATH_PROG([NVCC], [nvcc], [], [$PATH:/usr/local/cuda/bin])])
AS_IF([test "$with_cuda" != no && test -n "$NVCC"],
  [cuda_include=$(dirname "$(dirname "$(readlink -f "$NVCC")")")/include
  AS_IF([test "$cuda_include" != /usr/include], [CUDA_CPPFLAGS="-isystem $cuda_include"])
  saved_cppflags=$CPPFLAGS CPPFLAGS="$CPPFLAGS $CUDA_CPPFLAGS"
  AC_MSG_CHECKING([for the headers of CUDA 12.3 or later, with cuBLASLt])
  AC_PREPROC_IFELSE([AC_LANG_SOURCE([[#include <cublasLt.h>
#include <cuda.h>
#if CUDA_VERSION < 12030
#error too old
#endif]])], [have_cuda=yes])
  AC_MSG_RESULT([$have_cuda])
  CPPFLAGS=$saved_cppflags])
AS_CASE([$with_cuda/$have_cuda],
  [no/* | */yes], [],
  [check/no], [AC_MSG_NOTICE([no CUDA toolkit 12.3 or later: building for the CPU alone])],
  [AC_MSG_ERROR([--with-cuda needs nvcc and the headers of CUDA 12.3 or later; set NVCC])])
CUDA_GENCODE=
for arch in $(echo "$with_cuda_archs" | tr , ' '); do
  AS_CASE([$arch], [[[89][0-9] | 1[0-9][0-9]]], [],
    [AC_MSG_ERROR([--with-cuda-archs takes numbers from 80 up, such as 86,90])])
  CUDA_GENCODE="$CUDA_GENCODE -gencode=arch=compute_$arch,code=sm_$arch"
done
AC_SUBST([CUDA_GENCODE], ["$CUDA_GENCODE -gencode=arch=compute_$arch,code=compute_$arch"])
AC_SUBST([CUDA_CPPFLAGS])
AM_CONDITIONAL([HAVE_CUDA], [test "$have_cuda" = yes])

# Only the tests need these.

PKG_CHECK_MODULES([CMOCKA], [cmocka], [],
  [AC_MSG_WARN([cmocka is missing (Debian package libcmocka-dev); make check needs it])])
AC_CHECK_PROG([BATS], [bats], [bats])
AS_IF([test -z "$BATS"],
  [AC_MSG_WARN([bats is missing (Debian package bats); make check needs it])
  BATS=bats])

# The stand-in driver is C++.  It runs where it was built, and is far quicker with FMA inline.
AC_PROG_CXX
AC_LANG_PUSH([C++])
AC_COMPILE_IFELSE([AC_LANG_SOURCE([[#include <functional>
static_assert(!__builtin_has_attribute(int, aligned(1024)), "g++ 9 or later");]])],
  [have_standin=$have_cuda], [have_standin=no])
AC_MSG_CHECKING([for flags that speed up the stand-in driver])
AC_RUN_IFELSE([AC_LANG_PROGRAM([], [[return !__builtin_cpu_supports("fma");]])],
  [STANDIN_CXXFLAGS=-mfma], [], [:])
AC_MSG_RESULT([${STANDIN_CXXFLAGS:-none}])
AC_LANG_POP([C++])
AC_SUBST([STANDIN_CXXFLAGS])
AM_CONDITIONAL([HAVE_STANDIN], [test "$have_standin" = yes])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT
