libalign_a_SOURCES += src/runtime/device.c src/runtime/device.h
libalign_a_SOURCES += src/runtime/gate_store.c src/runtime/gate_store.h
libalign_a_SOURCES += src/runtime/guard.c src/runtime/guard.h
libalign_a_SOURCES += src/runtime/kv_budget.c src/runtime/kv_budget.h
libalign_a_SOURCES += src/runtime/lock.c src/runtime/lock.h
libalign_a_SOURCES += src/runtime/numerics.c src/runtime/numerics.h
libalign_a_SOURCES += src/runtime/runtime.c src/runtime/runtime.h
libalign_a_SOURCES += src/runtime/selfcheck.c src/runtime/selfcheck.h
