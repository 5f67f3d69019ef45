# The same sources make one archive for each instruction set. Only these archives get its flags, so
# the rest of the program runs on any processor and can ask this one what it has.
INTEGER_KERNELS = kernels/cpu/table.c kernels/cpu/quant.c
INTEGER_KERNELS += kernels/cpu/block.c kernels/cpu/block_attention.c

CPU_KERNELS = kernels/cpu/kernels.h $(INTEGER_KERNELS)
CPU_KERNELS += kernels/cpu/vec.h kernels/cpu/vec_block.h kernels/cpu/vec_math.h
CPU_KERNELS += kernels/cpu/tile.h kernels/cpu/attend_tile.h
CPU_KERNELS += kernels/cpu/attention.c
CPU_KERNELS += kernels/cpu/ceilings.c
CPU_KERNELS += kernels/cpu/codes.c
CPU_KERNELS += kernels/cpu/logits.c
CPU_KERNELS += kernels/cpu/matmul.c
CPU_KERNELS += kernels/cpu/recurrence.c
CPU_KERNELS += kernels/cpu/rows.c

noinst_LIBRARIES += libgeneric.a
KERNEL_LIBS += libgeneric.a
libgeneric_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_generic.h

if HOST_X86_64
AVX2_FLAGS = -mavx2 -mfma -mf16c
AVX512_FLAGS = $(AVX2_FLAGS) -mavx512f -mavx512bw -mavx512dq -mavx512vl

# An archive with VNNI takes its other kernels from the one without, so it is linked first.
if HAVE_AVX_VNNI
noinst_LIBRARIES += libavx2vnni.a
KERNEL_LIBS += libavx2vnni.a
libavx2vnni_a_SOURCES = $(INTEGER_KERNELS)
libavx2vnni_a_CFLAGS = $(libavx2_a_CFLAGS) -DKERNELS_VNNI -mavxvnni
endif

noinst_LIBRARIES += libavx512vnni.a libavx512.a libavx2.a
KERNEL_LIBS += libavx512vnni.a libavx512.a libavx2.a
libavx2_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_avx2.h
libavx2_a_CFLAGS = $(AM_CFLAGS) -DKERNELS_AVX2 $(AVX2_FLAGS)
libavx512_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_avx512.h
libavx512_a_CFLAGS = $(AM_CFLAGS) -DKERNELS_AVX512 $(AVX512_FLAGS)
libavx512vnni_a_SOURCES = $(INTEGER_KERNELS)
libavx512vnni_a_CFLAGS = $(libavx512_a_CFLAGS) -DKERNELS_VNNI -mavx512vnni
endif

if HOST_AARCH64
noinst_LIBRARIES += libneon.a
KERNEL_LIBS += libneon.a
libneon_a_SOURCES = $(CPU_KERNELS) kernels/cpu/vec_neon.h
libneon_a_CFLAGS = $(AM_CFLAGS) -DKERNELS_NEON -march=armv8.2-a+dotprod
endif
