libalign_a_SOURCES += src/chat/chat.c src/chat/chat.h
libalign_a_SOURCES += src/chat/forms.c src/chat/forms.h
libalign_a_SOURCES += src/chat/messages.c src/chat/messages.h
libalign_a_SOURCES += src/chat/regular.c src/chat/regular.h
libalign_a_SOURCES += src/chat/source.c src/chat/source.h
libalign_a_SOURCES += src/chat/tree.c src/chat/tree.h
libalign_a_SOURCES += src/chat/turn_end.c src/chat/turn_end.h
