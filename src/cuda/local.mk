libalign_a_SOURCES += src/cuda/cuda.h

if HAVE_CUDA
AM_CPPFLAGS += $(CUDA_CPPFLAGS)
libalign_a_SOURCES += src/cuda/backend.c src/cuda/symbols.h
libalign_a_SOURCES += src/cuda/attention.c src/cuda/attention.h
libalign_a_SOURCES += src/cuda/blas.c src/cuda/blas.h
libalign_a_SOURCES += src/cuda/ceilings.c src/cuda/ceilings.h
libalign_a_SOURCES += src/cuda/dataflow.c src/cuda/dataflow.h
libalign_a_SOURCES += src/cuda/gpu.c src/cuda/gpu.h
libalign_a_SOURCES += src/cuda/graphs.c src/cuda/graphs.h
libalign_a_SOURCES += src/cuda/gpu_matrix.c src/cuda/gpu_matrix.h
libalign_a_SOURCES += src/cuda/handoff.c src/cuda/handoff.h
libalign_a_SOURCES += src/cuda/launch.c src/cuda/launch.h src/cuda/call.h
libalign_a_SOURCES += src/cuda/launch_attention.c src/cuda/launch_product.c
libalign_a_SOURCES += src/cuda/launch_epilogue.c
libalign_a_SOURCES += src/cuda/library.c src/cuda/library.h
libalign_a_SOURCES += src/cuda/overlays.c src/cuda/overlays.h
libalign_a_SOURCES += src/cuda/packing.c src/cuda/packing.h
libalign_a_SOURCES += src/cuda/product_choice.c src/cuda/product_choice.h
libalign_a_SOURCES += src/cuda/program.c src/cuda/program.h
libalign_a_SOURCES += src/cuda/step.c src/cuda/step.h
libalign_a_SOURCES += src/cuda/tiling.c src/cuda/tiling.h
libalign_a_SOURCES += src/cuda/transfer.c src/cuda/transfer.h
libalign_a_SOURCES += src/cuda/upload.c src/cuda/upload.h
nodist_libalign_a_SOURCES = src/cuda/image.c
else
libalign_a_SOURCES += src/cuda/absent.c
endif

# The checksum makes a compiler cache see that the included image has changed.
CLEANFILES += src/cuda/image.c
src/cuda/image.c: kernels/cuda/kernels.fatbin
	$(AM_V_GEN)$(MKDIR_P) src/cuda && { \
	  echo "const char kernel_image_sum[] = \"$$(cksum <kernels/cuda/kernels.fatbin)\";"; \
	  printf '__asm__("%s");\n' '.pushsection .rodata; .balign 64; .globl kernel_image; \
	    kernel_image: .incbin \"kernels/cuda/kernels.fatbin\"; .popsection'; \
	} >$@
