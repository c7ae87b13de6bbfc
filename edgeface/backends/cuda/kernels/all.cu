// The one module that NVRTC or CMake compiles.
#include "nms.cu"
#include "search.cu"
#include "warp.cu"
