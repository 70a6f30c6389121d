# Defines the targets, for an installed copy and for a build from source alike:
#
#   corepost::shared, corepost::static
#   corepost::corepost   the shared library if BUILD_SHARED_LIBS is on, or else the static one
#
# A DLL is in `bin_dir`. Further arguments go to add_library.
function(_corepost_add_targets version system include_dir library_dir bin_dir system_libs)
  string(REGEX MATCH "^[0-9]+" major "${version}")
  separate_arguments(system_libs UNIX_COMMAND "${system_libs}")

  set(static libcorepost.a)
  if(system STREQUAL "linux")
    set(shared IMPORTED_LOCATION "${library_dir}/libcorepost.so.${version}"
      IMPORTED_SONAME "libcorepost.so.${major}")
  elseif(system STREQUAL "macos")
    set(shared IMPORTED_LOCATION "${library_dir}/libcorepost.${major}.dylib"
      IMPORTED_SONAME "@rpath/libcorepost.${major}.dylib")
  else()
    set(import libcorepost.dll.a)
    if(system STREQUAL "msvc")
      set(static corepost-static.lib)
      set(import corepost.lib)
      list(TRANSFORM system_libs REPLACE "^-l(.+)" "\\1.lib")
    endif()
    set(shared IMPORTED_LOCATION "${bin_dir}/corepost_ffi.dll"
      IMPORTED_IMPLIB "${library_dir}/${import}")
  endif()

  add_library(corepost::shared SHARED IMPORTED ${ARGN})
  set_target_properties(corepost::shared PROPERTIES ${shared})

  add_library(corepost::static STATIC IMPORTED ${ARGN})
  set_target_properties(corepost::static PROPERTIES
    IMPORTED_LOCATION "${library_dir}/${static}"
    INTERFACE_LINK_LIBRARIES "${system_libs}")

  set_target_properties(corepost::shared corepost::static PROPERTIES
    INTERFACE_INCLUDE_DIRECTORIES "${include_dir}")
  # Only for a project with C++: CMake knows no features of a language that is not enabled.
  if(CMAKE_CXX_COMPILER_LOADED)
    set_target_properties(corepost::shared corepost::static PROPERTIES
      INTERFACE_COMPILE_FEATURES cxx_std_17)
  endif()

  add_library(corepost::corepost INTERFACE IMPORTED ${ARGN})
  if(BUILD_SHARED_LIBS)
    target_link_libraries(corepost::corepost INTERFACE corepost::shared)
  else()
    target_link_libraries(corepost::corepost INTERFACE corepost::static)
  endif()
endfunction()
