# HTTP: all of align-serve but its options.
