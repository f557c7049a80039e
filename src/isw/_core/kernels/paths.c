/* setup.py compiles this and looks for the answer in the object file, once for each target in it. */
#include "paths.h"

#if ISW_WIDE_PATHS
const char isw_paths[] = "wide paths: 1";
#else
const char isw_paths[] = "wide paths: 0";
#endif
