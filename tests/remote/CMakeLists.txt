if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(host "SAMPLE_ARCH=\"aarch64\"" "SAMPLE_ABI=\"aapcs64\"")
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
  set(host "SAMPLE_ARCH=\"riscv64\"" "SAMPLE_ABI=\"lp64d\"")
else()
  set(host "SAMPLE_ARCH=\"x86-64\"" "SAMPLE_ABI=\"sysv\"")
endif()

set(module ${CMAKE_CURRENT_BINARY_DIR}/wayward.so)
list(TRANSFORM host PREPEND -D OUTPUT_VARIABLE defines)
add_custom_command(OUTPUT ${module} VERBATIM
  DEPENDS wayward_module.c wayward_module.h ../runtime/sample_module.c ../runtime/sample_module.h
  COMMAND ${WHERRY_CLANG} -O1 -ffreestanding -fPIC -fvisibility=hidden -shared -nostdlib -s
          -fuse-ld=lld -Wl,-z,defs,-Bsymbolic,--hash-style=both -I${PROJECT_SOURCE_DIR}
          -I${PROJECT_SOURCE_DIR}/runtime/include ${defines}
          ${CMAKE_CURRENT_SOURCE_DIR}/wayward_module.c -o ${module})

add_executable(remote_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/remote_overhead.cpp)
target_link_libraries(remote_bench PRIVATE wherry_remote)
add_dependencies(remote_bench wherry-server)

wherry_unit_test(remote
  SOURCES daemon.cpp device_test.cpp mock_board.cpp server_test.cpp tracker_test.cpp
          wayward_module.c ${module}
  LINKS wherry_remote)
target_compile_definitions(remote_test PRIVATE ${host} WAYWARD_MODULE="${module}")
add_dependencies(remote_test wherry wherry-server)
set_source_files_properties(wayward_module.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)

include(CheckCXXSourceCompiles)
set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
set(CMAKE_REQUIRED_LINK_OPTIONS ${sanitizers})
check_cxx_source_compiles("extern \"C\" int LLVMFuzzerTestOneInput(const char*, long) { return 0; }"
                          WHERRY_HAVE_LIBFUZZER)
if(WHERRY_HAVE_LIBFUZZER)
  set(decoders connection.cpp stream.cpp server/core.cpp server/firmware.cpp server/frame.cpp
               server/wire.cpp)
  list(TRANSFORM decoders PREPEND ${PROJECT_SOURCE_DIR}/remote/)
  add_executable(protocol_fuzzer protocol_fuzzer.cpp wayward_module.c ${decoders}
                 ${PROJECT_SOURCE_DIR}/runtime/state.cpp)
  target_compile_definitions(protocol_fuzzer PRIVATE ${host})
  target_compile_options(protocol_fuzzer PRIVATE -O1 -g1 -fsized-deallocation ${sanitizers})
  target_link_options(protocol_fuzzer PRIVATE ${sanitizers})
  target_link_libraries(protocol_fuzzer PRIVATE wherry_base)
  add_test(NAME protocol_fuzzer COMMAND protocol_fuzzer -seed=1 -runs=10000 -max_len=512 -len_control=0)
endif()
