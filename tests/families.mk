# More tests, fixtures and pages, of the families.
libalign_a_SOURCES += src/model/builder_next.c src/model/builder_next.h
libalign_a_SOURCES += src/model/expert_config.c src/model/expert_config.h
libalign_a_SOURCES += src/model/layer_config.c src/model/layer_config.h
libalign_a_SOURCES += src/model/mixer.c src/model/mlp.c src/model/pass.c src/model/pass.h
libalign_a_SOURCES += src/model/shape.c
