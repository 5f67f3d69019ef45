noinst_HEADERS += kernels/codes.h kernels/math.h kernels/quant.h kernels/route.h kernels/sample.h
