libalign_a_SOURCES += src/chat/chat.c src/chat/chat.h
libalign_a_SOURCES += src/chat/messages.c src/chat/messages.h
libalign_a_SOURCES += src/chat/source.c src/chat/source.h
