/* Included first, it has mingw take the header's branches for MSVC, so that they can be run. */
#include <intrin.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#pragma push_macro("__GNUC__")
#pragma push_macro("__forceinline")
#undef __GNUC__
#undef __forceinline
#define __forceinline inline __attribute__((always_inline))
#define _MSC_VER 1930
#include <corepost.h>
#undef _MSC_VER
#pragma pop_macro("__forceinline")
#pragma pop_macro("__GNUC__")

#if !defined(COREPOST_THREAD) || !defined(COREPOST_PUBLISH) || !defined(corepost_sender_post)
#error "MSVC has lost an inline path"
#endif
