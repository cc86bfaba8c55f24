# wherry-server alone, with the system's own C++ compiler and no LLVM:
#   cmake -S remote/standalone -B build-server && cmake --build build-server --target wherry-server
cmake_minimum_required(VERSION 3.25)
project(wherry_server LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

set(WHERRY_SERVER_ONLY ON)
option(WHERRY_WERROR "Treat compiler warnings as errors" OFF)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
include(${PROJECT_SOURCE_DIR}/cmake/Settings.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Components.cmake)

foreach(folder base runtime remote)
  add_subdirectory(${PROJECT_SOURCE_DIR}/${folder} ${folder})
endforeach()
