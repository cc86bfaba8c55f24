# The runtime alone, with your own compiler or toolchain file, and no LLVM. It installs as an SDK:
#   cmake -S runtime/standalone -B build-runtime --toolchain FILE
#   cmake --build build-runtime && cmake --install build-runtime --prefix sdk
cmake_minimum_required(VERSION 3.21)
file(STRINGS ${CMAKE_CURRENT_SOURCE_DIR}/../../CMakeLists.txt version REGEX "^project\\(")
string(REGEX MATCH "[0-9]+\\.[0-9.]+" version "${version}")
project(wherry_runtime VERSION ${version} LANGUAGES C CXX)
cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../..)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(WHERRY_LIB_DIR ${PROJECT_BINARY_DIR}/lib)
set(WHERRY_SERVER_ONLY ON)

# These headers suit every target, so they may come from this machine. Its /usr/include must not
# reach a cross compiler, though, so each is shown through a folder that holds nothing else.
function(borrow_headers variable header)
  find_path(${variable} ${header} CMAKE_FIND_ROOT_PATH_BOTH PATHS /usr/local/include /usr/include)
  if(NOT ${variable})
    message(FATAL_ERROR "Found no ${header}. Install it, or set ${variable} to the folder above it.")
  endif()
  cmake_path(GET header PARENT_PATH folder)
  foreach(name ${folder} ${ARGN})
    if(EXISTS ${${variable}}/${name})
      file(COPY ${${variable}}/${name} DESTINATION ${PROJECT_BINARY_DIR}/borrowed)
    endif()
  endforeach()
  set(${variable} ${PROJECT_BINARY_DIR}/borrowed PARENT_SCOPE)
endfunction()
borrow_headers(WHERRY_DLPACK_DIR dlpack/dlpack.h)
borrow_headers(WHERRY_VULKAN_DIR vulkan/vulkan_core.h vk_video)
borrow_headers(WHERRY_OPENCL_DIR CL/cl.h)

add_subdirectory(${PROJECT_SOURCE_DIR}/runtime runtime)
add_subdirectory(${PROJECT_SOURCE_DIR}/chat chat)

set(WHERRY_TARGET "" CACHE STRING "What wherry_add_model compiles for, as for -t")
include(${PROJECT_SOURCE_DIR}/runtime/sdk/GuessTarget.cmake)
wherry_guess_target(target)
string(TOLOWER ${CMAKE_SYSTEM_NAME} system)
file(CONFIGURE OUTPUT WherryTarget.cmake
     CONTENT "set(Wherry_TARGET \"${target}\")\nset(Wherry_SYSTEM ${system})\n")
configure_file(${PROJECT_SOURCE_DIR}/runtime/sdk/wherry.pc.in wherry.pc @ONLY)
include(CMakePackageConfigHelpers)
foreach(name WherryConfigVersion wherry-config-version)
  write_basic_package_version_file(${name}.cmake COMPATIBILITY AnyNewerVersion)
  install(FILES ${PROJECT_BINARY_DIR}/${name}.cmake DESTINATION lib/cmake/Wherry)
endforeach()

install(DIRECTORY ${WHERRY_LIB_DIR} ${PROJECT_SOURCE_DIR}/runtime/include
                  ${PROJECT_SOURCE_DIR}/chat/include DESTINATION .)
install(DIRECTORY ${WHERRY_DLPACK_DIR}/dlpack DESTINATION include)
install(FILES ${PROJECT_BINARY_DIR}/wherry.pc DESTINATION lib/pkgconfig)
install(FILES ${PROJECT_BINARY_DIR}/WherryTarget.cmake ../sdk/WherryConfig.cmake
              ../sdk/wherry-config.cmake DESTINATION lib/cmake/Wherry)
