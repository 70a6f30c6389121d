# The C and C++ tests, for mingw.
cmake_minimum_required(VERSION 3.21)
project(tests C CXX)
find_package(corepost 1.0 REQUIRED)
enable_testing()

file(GLOB c_tests CONFIGURE_DEPENDS ../c/*.c)
file(GLOB cpp_tests CONFIGURE_DEPENDS ../cpp/*.cpp)
list(FILTER cpp_tests EXCLUDE REGEX "/(main|coroutine).cpp$")
set(CMAKE_NO_SYSTEM_FROM_IMPORTED ON)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)
add_compile_definitions(_GNU_SOURCE CRATE_VERSION="${corepost_VERSION}")

function(add_tests name library)
  add_executable(${name} ${ARGN})
  target_link_libraries(${name} PRIVATE corepost::${library} pthread)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600)
endfunction()

add_library(c OBJECT ${c_tests})
target_include_directories(c PRIVATE $<TARGET_PROPERTY:corepost::static,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_options(c PRIVATE -O1)
add_tests(c-static static $<TARGET_OBJECTS:c>)
add_tests(c-shared shared $<TARGET_OBJECTS:c>)
add_tests(c-as-msvc shared ${c_tests})
target_compile_options(c-as-msvc PRIVATE -O1 -mprfchw -include ${CMAKE_CURRENT_LIST_DIR}/as_msvc.h)

# Only doctest is taken from this machine's own headers.
file(COPY /usr/include/doctest DESTINATION doctest)
add_tests(cpp static ../cpp/main.cpp ${cpp_tests} ../cpp/coroutine.cpp)
target_include_directories(cpp SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/doctest)
target_compile_options(cpp PRIVATE -Wa,-mbig-obj)
# An object file has no room for the names of many more.
set_target_properties(cpp PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 4)
set_source_files_properties(../cpp/coroutine.cpp PROPERTIES COMPILE_OPTIONS -std=c++20)
