# What the GPU's start-up check and its tests need beside the backend.
libalign_a_SOURCES += src/model/synthetic_forms.c src/model/synthetic_forms.h
