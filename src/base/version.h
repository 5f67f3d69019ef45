#ifndef ALIGN_BASE_VERSION_H
#define ALIGN_BASE_VERSION_H

/* The release and the commit, such as "0.1.0+g1666f90a1b2c"; contrib/version lists the forms. */
extern const char align_version[];

#endif
