# Each folder is one library. Its LINKS state what it may include, and a test holds it to that.

# wherry_library(NAME SOURCES ... [LINKS ...]) makes wherry_NAME. Includes start at the repository's root.
function(wherry_library name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_library(wherry_${name} STATIC ${ARG_SOURCES})
  target_include_directories(wherry_${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_link_libraries(wherry_${name} PUBLIC ${ARG_LINKS})
endfunction()

# wherry_unit_test(NAME SOURCES ... [LINKS ...]) makes one GoogleTest program, which CTest runs whole.
function(wherry_unit_test name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  add_executable(${name}_test ${ARG_SOURCES})
  target_include_directories(${name}_test PRIVATE ${PROJECT_SOURCE_DIR})
  target_link_libraries(${name}_test PRIVATE ${ARG_LINKS} GTest::gmock GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)
  add_test(NAME ${name} COMMAND ${name}_test)
endfunction()

# Most of the time that a host-side file takes to compile goes into these headers.
function(wherry_precompile target)
  target_precompile_headers(${target} PRIVATE <algorithm> <chrono> <filesystem> <functional> <map>
                            <set> <fmt/core.h> <nlohmann/json.hpp>
                            ${PROJECT_SOURCE_DIR}/base/os/file.h ${PROJECT_SOURCE_DIR}/base/size.h)
endfunction()
