libalign_a_SOURCES += src/plan/backend.h src/plan/batch.h
libalign_a_SOURCES += src/plan/matrix.c src/plan/matrix.h src/plan/matrix_read.c
libalign_a_SOURCES += src/plan/overlay.c src/plan/overlay.h
libalign_a_SOURCES += src/plan/plan.c src/plan/plan.h
libalign_a_SOURCES += src/plan/slice.c src/plan/slice.h
