// What the C++ tests share. They are built with exceptions and without.
#pragma once

#define DOCTEST_CONFIG_SUPER_FAST_ASSERTS
#if !__cpp_exceptions
#define DOCTEST_CONFIG_NO_EXCEPTIONS_BUT_WITH_ALL_ASSERTS
#endif
#include <doctest/doctest.h>

#include <corepost.hpp>
#include <string>

using namespace corepost;
using namespace std::chrono_literals;

/// Long enough to be reached only by a hang.
constexpr auto patience = 60s;

#define OK(call) REQUIRE_EQ(std::string((call).message()), "ok")

/// The call must answer COREPOST_<status>, with a message that contains `text`.
#define FAILS(call, status, text)                                         \
  do {                                                                    \
    const auto answer = (call);                                           \
    CHECK_EQ(answer.code(), COREPOST_##status);                           \
    CHECK_EQ(doctest::String(answer.message()), doctest::Contains(text)); \
  } while (false)
