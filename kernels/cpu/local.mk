# The same sources make one archive for each instruction set. Only these archives get its flags, so
# the rest of the program runs on any processor and can ask this one what it has.
CPU_KERNELS = kernels/cpu/kernels.h kernels/cpu/table.c
CPU_KERNELS += kernels/cpu/vec.h kernels/cpu/vec_math.h kernels/cpu/tile.h
CPU_KERNELS += kernels/cpu/attention.c
CPU_KERNELS += kernels/cpu/ceilings.c
CPU_KERNELS += kernels/cpu/codes.c
CPU_KERNELS += kernels/cpu/logits.c
CPU_KERNELS += kernels/cpu/matmul.c
CPU_KERNELS += kernels/cpu/quant.c
CPU_KERNELS += kernels/cpu/recurrence.c
CPU_KERNELS += kernels/cpu/rows.c

noinst_LIBRARIES += libgeneric.a
KERNEL_LIBS += libgeneric.a
libgeneric_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_generic.h

if HOST_X86_64
AVX2_FLAGS = -mavx2 -mfma -mf16c

noinst_LIBRARIES += libavx2.a libavx512.a
KERNEL_LIBS += libavx2.a libavx512.a
libavx2_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_avx2.h
libavx2_a_CFLAGS = $(AM_CFLAGS) -DKERNELS_AVX2 $(AVX2_FLAGS)
libavx512_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_avx512.h
libavx512_a_CFLAGS = $(AM_CFLAGS) -DKERNELS_AVX512 $(AVX2_FLAGS) \
	-mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni
endif

if HOST_AARCH64
noinst_LIBRARIES += libneon.a
KERNEL_LIBS += libneon.a
libneon_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_neon.h
libneon_a_CFLAGS = $(AM_CFLAGS) -DKERNELS_NEON -march=armv8.2-a+dotprod
endif
