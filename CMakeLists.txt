# corepost for add_subdirectory and FetchContent. It needs cargo; an installed copy does not.
# The targets are described in packaging/corepost-targets.cmake.
cmake_minimum_required(VERSION 3.21)

execute_process(COMMAND "${CMAKE_CURRENT_LIST_DIR}/packaging/version.sh"
  OUTPUT_VARIABLE version OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
project(corepost VERSION "${version}" LANGUAGES C)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS Cargo.toml)

option(COREPOST_INSTALL "Install corepost with this project" ${PROJECT_IS_TOP_LEVEL})
set(COREPOST_RUST_TARGET "" CACHE STRING "Rust's name for the target of a cross build")
set(COREPOST_CARGO_TARGET_DIR "${PROJECT_BINARY_DIR}/cargo" CACHE PATH "Where cargo builds")

find_program(COREPOST_CARGO cargo HINTS "$ENV{CARGO_HOME}/bin" "$ENV{HOME}/.cargo/bin")
if(NOT COREPOST_CARGO)
  message(FATAL_ERROR "Building corepost from source needs Rust's cargo, which is not on PATH. "
    "Install Rust, or use an installed corepost with find_package, which needs none.")
endif()

set(environment "CARGO=${COREPOST_CARGO}" "CARGO_TARGET_DIR=${COREPOST_CARGO_TARGET_DIR}")
if(COREPOST_RUST_TARGET)
  string(MAKE_C_IDENTIFIER "${COREPOST_RUST_TARGET}" triple)
  string(TOUPPER "${triple}" triple)
  list(APPEND environment
    "CARGO_BUILD_TARGET=${COREPOST_RUST_TARGET}" "CARGO_TARGET_${triple}_LINKER=${CMAKE_C_COMPILER}"
    "LD=${CMAKE_LINKER}" "NM=${CMAKE_NM}" "OBJCOPY=${CMAKE_OBJCOPY}" "AR=${CMAKE_AR}")
elseif(CMAKE_CROSSCOMPILING)
  message(FATAL_ERROR "A cross build needs COREPOST_RUST_TARGET, such as aarch64-unknown-linux-gnu.")
endif()

# It runs on every build, and cargo decides what is stale.
set(library_dir "${PROJECT_BINARY_DIR}/lib")
add_custom_target(corepost_libraries ALL
  COMMAND "${CMAKE_COMMAND}" -E env ${environment}
    "${PROJECT_SOURCE_DIR}/packaging/build.sh" "${library_dir}"
  BYPRODUCTS "${library_dir}/libcorepost.a" "${library_dir}/libcorepost.so.${version}"
  USES_TERMINAL VERBATIM)

include(packaging/corepost-targets.cmake)
file(STRINGS packaging/system-libs.txt system_libs)
_corepost_add_targets("${version}" "${PROJECT_SOURCE_DIR}/include" "${library_dir}" "${system_libs}"
  GLOBAL)
add_dependencies(corepost::shared corepost_libraries)
add_dependencies(corepost::static corepost_libraries)

if(COREPOST_INSTALL)
  include(GNUInstallDirs)
  install(CODE "execute_process(COMMAND [[${PROJECT_SOURCE_DIR}/packaging/install.sh]]
    [[${library_dir}]] \"\${CMAKE_INSTALL_PREFIX}\" [[${CMAKE_INSTALL_LIBDIR}]]
    COMMAND_ERROR_IS_FATAL ANY)")
endif()
