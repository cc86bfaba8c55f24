# The one header that the compiler and the runtime share.
add_library(wherry_abi INTERFACE)
target_include_directories(wherry_abi INTERFACE include)

find_path(WHERRY_DLPACK_DIR dlpack/dlpack.h REQUIRED)
find_path(WHERRY_VULKAN_DIR vulkan/vulkan_core.h REQUIRED)
find_path(WHERRY_OPENCL_DIR CL/cl.h REQUIRED)
find_package(Threads REQUIRED)

set(WHERRY_RUNTIME_SOURCES
  cores.cpp create.cpp device.cpp element_type.cpp instance.cpp instance_state.cpp load.cpp
  format/checksum.cpp format/elf_file.cpp format/image.cpp format/macho_file.cpp format/manifest.cpp
  format/module_file.cpp format/object_file.cpp format/old_formats.cpp
  module.cpp state.cpp tensor_check.cpp
  text.cpp thread_pool.cpp platform/cpu_aarch64.cpp platform/cpu_arm.cpp platform/cpu_riscv.cpp
  platform/cpu_hexagon.cpp platform/cpu_x86.cpp platform/libraries.cpp
  platform/errors.cpp platform/linux.cpp platform/linux_files.cpp
  drivers/driver.cpp drivers/gpu/device.cpp drivers/gpu/disk_cache.cpp drivers/gpu/features.cpp
  drivers/gpu/queue.cpp drivers/gpu/race.cpp drivers/gpu/search.cpp drivers/gpu/session.cpp
  drivers/gpu/sharing.cpp
  drivers/fastrpc/domain.cpp drivers/fastrpc/errors.cpp drivers/fastrpc/library.cpp
  drivers/fastrpc/program.cpp drivers/fastrpc/session.cpp drivers/fastrpc/state_block.cpp
  drivers/opencl/commands.cpp drivers/opencl/memory.cpp drivers/opencl/setup.cpp
  drivers/vulkan/commands.cpp drivers/vulkan/features.cpp drivers/vulkan/memory.cpp
  drivers/vulkan/setup.cpp)
set(WHERRY_FREESTANDING_FLAGS
  -ffreestanding -fno-exceptions -fno-rtti -fno-threadsafe-statics -fno-stack-protector
  -fvisibility=hidden -ffunction-sections -fdata-sections)
set(WHERRY_FREESTANDING_FLAGS ${WHERRY_FREESTANDING_FLAGS} PARENT_SCOPE)

add_library(wherry_runtime_objects OBJECT ${WHERRY_RUNTIME_SOURCES})
target_compile_options(wherry_runtime_objects PRIVATE ${WHERRY_FREESTANDING_FLAGS})
target_include_directories(wherry_runtime_objects PUBLIC ${PROJECT_SOURCE_DIR} include)
target_include_directories(wherry_runtime_objects SYSTEM PUBLIC ${WHERRY_DLPACK_DIR})
target_link_libraries(wherry_runtime_objects PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(wherry_runtime_objects SYSTEM PRIVATE ${WHERRY_VULKAN_DIR} ${WHERRY_OPENCL_DIR})

add_library(wherry_runtime STATIC)
add_library(wherry_runtime_shared SHARED)
foreach(library wherry_runtime wherry_runtime_shared)
  target_link_libraries(${library} PUBLIC wherry_runtime_objects)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME wherry_runtime
    ARCHIVE_OUTPUT_DIRECTORY ${WHERRY_LIB_DIR} LIBRARY_OUTPUT_DIRECTORY ${WHERRY_LIB_DIR})
endforeach()
# An NDK has no libgcc.
if(ANDROID)
  target_link_options(wherry_runtime_shared PRIVATE -nostdlib++ LINKER:-z,defs LINKER:--gc-sections)
elseif(NOT WHERRY_SANITIZE)
  target_link_options(wherry_runtime_shared PRIVATE -nodefaultlibs LINKER:-z,defs LINKER:--gc-sections)
  # Unoptimised code keeps the tables of abstract classes, which name a function of the C++ library.
  target_compile_options(wherry_runtime_objects PRIVATE $<$<CONFIG:Debug>:-O2>)
  target_link_libraries(wherry_runtime_shared PRIVATE c gcc)
endif()

if(NOT WHERRY_SERVER_ONLY)
  add_subdirectory(cross)
endif()
