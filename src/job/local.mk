libalign_a_SOURCES += src/job/completion.c src/job/completion.h
libalign_a_SOURCES += src/job/generation.c src/job/generation.h
libalign_a_SOURCES += src/job/order.c src/job/order.h
libalign_a_SOURCES += src/job/params.c src/job/params.h
libalign_a_SOURCES += src/job/result.c src/job/result.h
libalign_a_SOURCES += src/job/run.c src/job/run.h
libalign_a_SOURCES += src/job/settings.c src/job/settings.h
libalign_a_SOURCES += src/job/stop.c src/job/stop.h
