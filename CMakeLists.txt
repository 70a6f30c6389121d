# corepost on its own, or for add_subdirectory and FetchContent. It needs cargo; an installed copy does
# not. The targets are described in packaging/corepost-targets.cmake.
cmake_minimum_required(VERSION 3.21)

file(STRINGS Cargo.toml version REGEX "^version = ")
string(REGEX MATCH "[0-9.]+" version "${version}")
project(corepost VERSION "${version}" LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml packaging/system-libs.txt)

option(COREPOST_INSTALL "Install corepost with this project" ${PROJECT_IS_TOP_LEVEL})
set(COREPOST_RUST_TARGET "" CACHE STRING "Rust's name for the target of a cross build")
set(COREPOST_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

find_program(COREPOST_CARGO cargo
  HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin" "$ENV{USERPROFILE}/.cargo/bin"
  NO_CMAKE_FIND_ROOT_PATH)
if(NOT COREPOST_CARGO)
  message(FATAL_ERROR "Building corepost from source needs Rust's cargo, which is not on PATH. "
    "Install Rust, or use an installed corepost with find_package, which needs none.")
endif()

include(packaging/rust-target.cmake)
set(environment "CARGO=${COREPOST_CARGO}" "CARGO_TARGET_DIR=${COREPOST_CARGO_TARGET_DIR}")
if(rust_target)
  list(APPEND environment "CARGO_BUILD_TARGET=${rust_target}")
endif()
# Rust finds MSVC's linker by itself.
if(rust_target AND NOT system STREQUAL "msvc")
  string(MAKE_C_IDENTIFIER "${rust_target}" triple)
  string(TOUPPER "${triple}" triple)
  list(APPEND environment "CARGO_TARGET_${triple}_LINKER=${CMAKE_C_COMPILER}"
    "LD=${CMAKE_LINKER}" "NM=${CMAKE_NM}" "OBJCOPY=${CMAKE_OBJCOPY}" "AR=${CMAKE_AR}")
endif()

# All configurations of Visual Studio or Xcode share one pair of libraries, which is optimised.
set(profile release)
string(TOUPPER "${CMAKE_BUILD_TYPE}" build_type)
if(build_type STREQUAL "DEBUG")
  set(profile dev)
endif()

include(packaging/corepost-targets.cmake)
set(library_dir "${PROJECT_BINARY_DIR}/lib")
file(STRINGS packaging/system-libs.txt system_libs REGEX "^${system} ")
string(REPLACE "${system} " "" system_libs "${system_libs}")
_corepost_add_targets("${version}" "${system}" "${PROJECT_SOURCE_DIR}/include" "${library_dir}"
  "${library_dir}" "${system_libs}" GLOBAL)
get_property(static TARGET corepost::static PROPERTY IMPORTED_LOCATION)
get_property(shared TARGET corepost::shared PROPERTY IMPORTED_LOCATION)
get_property(import TARGET corepost::shared PROPERTY IMPORTED_IMPLIB)

# The program that builds and installs. It runs on this machine, whatever the libraries are for.
set(packager "${PROJECT_BINARY_DIR}/packager/debug/packager")
if(CMAKE_HOST_WIN32)
  string(APPEND packager ".exe")
endif()

# It runs on every build, and cargo decides what is stale.
add_custom_target(corepost_libraries ALL
  COMMAND "${CMAKE_COMMAND}" -E env --unset=CARGO_BUILD_TARGET
    "${COREPOST_CARGO}" build --quiet --locked --target-dir "${PROJECT_BINARY_DIR}/packager"
    --manifest-path "${PROJECT_SOURCE_DIR}/packaging/Cargo.toml"
  COMMAND "${CMAKE_COMMAND}" -E env ${environment}
    "${packager}" build "${PROJECT_SOURCE_DIR}" "${library_dir}" ${profile}
  BYPRODUCTS ${static} ${shared} ${import}
  USES_TERMINAL VERBATIM)
add_dependencies(corepost::shared corepost_libraries)
add_dependencies(corepost::static corepost_libraries)

if(COREPOST_INSTALL)
  include(GNUInstallDirs)
  # CMake leaves the prefix empty if it is the root.
  install(CODE "
    execute_process(COMMAND [[${packager}]] install [[${PROJECT_SOURCE_DIR}]] [[${library_dir}]]
      \"\${CMAKE_INSTALL_PREFIX}/\" [[${CMAKE_INSTALL_LIBDIR}]]
      OUTPUT_VARIABLE installed OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
    string(REPLACE \"\\n\" \";\" installed \"\${installed}\")
    list(APPEND CMAKE_INSTALL_MANIFEST_FILES \${installed})")
endif()
