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

wherry_unit_test(remote
  SOURCES device_test.cpp mock_board.cpp wayward_module.c ${module}
  LINKS wherry_remote)
target_compile_definitions(remote_test PRIVATE ${host} WAYWARD_MODULE="${module}")
set_source_files_properties(wayward_module.c PROPERTIES COMPILE_OPTIONS -fno-sanitize=all)
