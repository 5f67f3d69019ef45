# What the GPU's start-up check and its tests need beside the backend.
libalign_a_SOURCES += src/model/synthetic_forms.c src/model/synthetic_forms.h

if HAVE_STANDIN
tests_unit_cuda_SOURCES += tests/unit/cuda_models.c tests/unit/cuda_models.h
UNIT_TESTS += tests/unit/cuda_absent
tests_unit_cuda_absent_SOURCES = tests/unit/cuda_absent.c src/cuda/absent.c
endif
