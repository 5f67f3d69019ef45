cuda_kernel_sources = kernels/cuda/activate.cu
cuda_kernel_sources += kernels/cuda/attend.cu kernels/cuda/attend_reference.cu
cuda_kernel_sources += kernels/cuda/convolve.cu kernels/cuda/recur.cu
cuda_kernel_sources += kernels/cuda/embed.cu kernels/cuda/gather.cu
cuda_kernel_sources += kernels/cuda/experts.cu kernels/cuda/route.cu
cuda_kernel_sources += kernels/cuda/matmul.cu kernels/cuda/mix.cu
cuda_kernel_sources += kernels/cuda/norm.cu
cuda_kernel_sources += kernels/cuda/pick.cu
cuda_kernel_sources += kernels/cuda/store.cu
cuda_kernel_sources += kernels/cuda/flash.cu kernels/cuda/prepare.cu kernels/cuda/probe.cu
cuda_kernel_sources += kernels/cuda/product.cu
cuda_kernel_sources += kernels/cuda/block_attend.cu kernels/cuda/block_flash.cu
cuda_kernel_sources += kernels/cuda/block_steps.cu

cuda_kernel_headers = kernels/cuda/args.h kernels/cuda/device.h kernels/cuda/exact_args.h
cuda_kernel_headers += kernels/cuda/attend_args.h kernels/cuda/tile.h
cuda_kernel_headers += kernels/cuda/activate.h kernels/cuda/norm.h kernels/cuda/store.h
cuda_kernel_headers += kernels/cuda/epilogue.h kernels/cuda/epilogue_args.h
cuda_kernel_headers += kernels/cuda/attend_args.h kernels/cuda/flash.h kernels/cuda/tile.h
cuda_kernel_headers += kernels/cuda/list.h kernels/cuda/ptx.h kernels/cuda/tensor_args.h
cuda_kernel_headers += kernels/cuda/block.h kernels/cuda/block_args.h
cuda_kernel_headers += kernels/cuda/attend.h kernels/cuda/rows.h kernels/cuda/select.h
cuda_kernel_headers += kernels/cuda/filters.h
cuda_kernel_headers += kernels/cuda/expert_args.h kernels/cuda/product.h kernels/cuda/product_args.h

cuda_kernel_inputs = $(cuda_kernel_sources) $(cuda_kernel_headers) \
	kernels/block.h kernels/math.h kernels/quant.h kernels/route.h kernels/sample.h

EXTRA_DIST += $(cuda_kernel_sources) $(cuda_kernel_headers)
CLEANFILES += kernels/cuda/kernels.cu kernels/cuda/kernels.fatbin

# One translation unit gives one image, and no relocatable device code.
kernels/cuda/kernels.cu: $(srcdir)/kernels/cuda/local.mk
	$(AM_V_GEN)$(MKDIR_P) kernels/cuda && printf '#include "%s"\n' $(cuda_kernel_sources) >$@

# Exact numerics rest on these flags, so they come after the user's.
NVCC_COMPILE = $(NVCC) $(NVCCFLAGS) -std=c++17 -I$(top_srcdir) \
	--fmad=false --ftz=false --prec-div=true --prec-sqrt=true

kernels/cuda/kernels.fatbin: kernels/cuda/kernels.cu $(cuda_kernel_inputs)
	$(AM_V_GEN)$(NVCC_COMPILE) $(CUDA_GENCODE) --threads=2 --fatbin -o $@ kernels/cuda/kernels.cu

# No kernel may spill registers or keep an array in local memory, on any target.  The checked image
# is the real one, so that a later `make` need not compile it again.
EXTRA_DIST += kernels/cuda/check-ptx.awk kernels/cuda/check-registers.awk
CLEANFILES += kernels/cuda/checked.ptx kernels/cuda/checked.cubin kernels/cuda/checked.log
.PHONY: check-kernels
if HAVE_CUDA
check-kernels: kernels/cuda/kernels.cu
	rm -f kernels/cuda/kernels.fatbin
	$(MAKE) $(AM_MAKEFLAGS) kernels/cuda/kernels.fatbin NVCCFLAGS="$(NVCCFLAGS) --Werror=all-warnings \
	  --ptxas-options=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error"
	$(NVCC_COMPILE) -arch=sm_86 --ptx -o kernels/cuda/checked.ptx kernels/cuda/kernels.cu
	$(AWK) -f $(srcdir)/kernels/cuda/check-ptx.awk kernels/cuda/checked.ptx
	$(NVCC_COMPILE) -arch=sm_86 --cubin --ptxas-options=--verbose -o kernels/cuda/checked.cubin \
	  kernels/cuda/checked.ptx >kernels/cuda/checked.log 2>&1 || { cat kernels/cuda/checked.log; exit 1; }
	$(AWK) -f $(srcdir)/kernels/cuda/check-registers.awk kernels/cuda/checked.ptx kernels/cuda/checked.log
else
check-kernels:
	@echo 'SKIP: this build has no CUDA toolkit, so its kernels cannot be checked'
endif
