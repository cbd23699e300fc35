#pragma once

// A missing file ends the compilation. After an #error, hundreds of others would follow.
#if __cplusplus < 202002L
#include "madbind needs C++20: compile with -std=c++20"
#endif

#define MADBIND_API __attribute__((visibility("default")))
