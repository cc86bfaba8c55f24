# The FastRPC mock: libcdsprpc.so, and the DSP's process that it starts under QEMU.
set(process ${CMAKE_CURRENT_BINARY_DIR}/dsp-process)
set(built ${PROJECT_BINARY_DIR}/runtime/cross/linux-hexagon-default)
set(sources dsp/loader.cpp dsp/main.cpp dsp/qurt.cpp)
add_custom_command(OUTPUT ${process} WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/dsp VERBATIM
  DEPENDS ${sources} dsp/process.h wire.h device-hexagon
          ${WHERRY_SHARE_DIR}/runtime/linux-hexagon-default/wherry-device-static
  COMMAND ${WHERRY_CLANG} @compile_flags.txt -O1 -fno-rtti -nostdlib -static --ld-path=${WHERRY_LLD}
          -Wl,--gc-sections loader.cpp main.cpp qurt.cpp -xnone ${built}/no_libc.o
          ${built}/runtime.o -o ${process})

add_library(cdsprpc SHARED cdsprpc.cpp ${process})
target_include_directories(cdsprpc PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_definitions(cdsprpc PRIVATE DSP_PROCESS="${process}")
set_target_properties(cdsprpc PROPERTIES CXX_VISIBILITY_PRESET default)
