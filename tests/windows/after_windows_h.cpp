// The headers must bear the macros of windows.h, including the two that mingw's C++ library turns off.
#include <windows.h>

#include <bits/stdc++.h>
#define min(a, b) not_a_function
#define max(a, b) not_a_function

#include <corepost.hpp>
#if __cpp_impl_coroutine
#include <corepost/coroutine.hpp>
#endif
