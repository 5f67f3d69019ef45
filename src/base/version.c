#include "base/version.h"

const char align_version[] =
#include <version.inc>
    ;
