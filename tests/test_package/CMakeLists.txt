# A user's project on an installed corepost, for Conan and for Windows.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)
find_package(corepost 1.0 REQUIRED)
enable_testing()

foreach(language c cpp)
  add_executable(mailbox-${language} ../../examples/mailbox.${language})
  target_link_libraries(mailbox-${language} PRIVATE corepost::corepost)
  add_test(NAME mailbox-${language} COMMAND mailbox-${language})
  set_tests_properties(mailbox-${language} PROPERTIES PASS_REGULAR_EXPRESSION "^sum = 5050\r?\n$")
endforeach()
target_compile_features(mailbox-cpp PRIVATE cxx_std_17)
