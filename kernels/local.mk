noinst_HEADERS += kernels/block.h kernels/codes.h kernels/math.h kernels/quant.h
noinst_HEADERS += kernels/route.h kernels/sample.h
