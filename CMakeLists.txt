cmake_minimum_required(VERSION 3.25)
include(cmake/PreferClang.cmake)
project(wherry VERSION 0.1.0 LANGUAGES C CXX)

include(cmake/Settings.cmake)
include(cmake/Components.cmake)
enable_testing()

add_subdirectory(base)
add_subdirectory(io)
add_subdirectory(runtime)
add_subdirectory(boards)
add_subdirectory(compiler)
add_subdirectory(tests)
