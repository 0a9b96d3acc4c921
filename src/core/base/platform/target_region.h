// Compiles the functions between the two macros for instruction sets that the rest of the file may not use.
#pragma once

#define QWENRT_PRAGMA(text) _Pragma(#text)

// Tests define these away, to build a tier over SIMDe.
#ifndef QWENRT_BEGIN_TARGET
#ifdef __clang__
#define QWENRT_BEGIN_TARGET(features) \
    QWENRT_PRAGMA(clang attribute push(__attribute__((target(features))), apply_to = function))
#define QWENRT_END_TARGET _Pragma("clang attribute pop")
#else
#define QWENRT_BEGIN_TARGET(features) _Pragma("GCC push_options") QWENRT_PRAGMA(GCC target(features))
#define QWENRT_END_TARGET _Pragma("GCC pop_options")
#endif
#endif
