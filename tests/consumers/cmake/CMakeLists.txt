# A user's project. check.sh copies the mailbox examples beside it, and picks the way in.
cmake_minimum_required(VERSION 3.21)
project(consumer C CXX)

if(GIT_URL)
  include(FetchContent)
  FetchContent_Declare(corepost GIT_REPOSITORY "${GIT_URL}" GIT_TAG main)
  FetchContent_MakeAvailable(corepost)
elseif(CHECKOUT)
  add_subdirectory("${CHECKOUT}" corepost)
else()
  find_package(corepost 0.1 REQUIRED)
endif()

foreach(language c cpp)
  add_executable(mailbox-${language} mailbox.${language})
  target_compile_options(mailbox-${language} PRIVATE -Wall -Wextra -Werror)
  target_link_libraries(mailbox-${language} PRIVATE corepost::corepost)
endforeach()
