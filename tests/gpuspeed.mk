# What a step costs a GPU, whether the kernels fit one, and the rates of a job.
BATS_TESTS += tests/cuda-work.bats tests/throughput.bats
UNIT_TESTS += tests/unit/cuda_fit

if HAVE_CUDA
UNIT_TESTS += tests/unit/cuda_tiling
endif
