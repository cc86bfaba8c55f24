# sample_module(NAME ARCH ABI FLAGS...) builds sample_module.c as NAME.so.
function(sample_module name arch abi)
  set(output ${CMAKE_CURRENT_BINARY_DIR}/${name}.so)
  add_custom_command(OUTPUT ${output} DEPENDS sample_module.c sample_module.h VERBATIM
    COMMAND ${WHERRY_CLANG} -O1 -ffreestanding -fPIC -fvisibility=hidden -shared -nostdlib -s
            -fuse-ld=lld -Wl,-z,defs,--hash-style=both -I${PROJECT_SOURCE_DIR}
            -I${PROJECT_SOURCE_DIR}/runtime/include "-DSAMPLE_ARCH=\"${arch}\""
            "-DSAMPLE_ABI=\"${abi}\"" ${ARGN} ${CMAKE_CURRENT_SOURCE_DIR}/sample_module.c -o ${output})
  target_sources(runtime_test PRIVATE ${output})
  string(TOUPPER ${name} macro)
  target_compile_definitions(runtime_test PRIVATE ${macro}_MODULE="${output}")
endfunction()

wherry_unit_test(runtime
  SOURCES cores_test.cpp guest_test.cpp instance_test.cpp loader_test.cpp thread_pool_test.cpp
  LINKS wherry_runtime wherry_base)

if(CMAKE_SYSTEM_PROCESSOR STREQUAL "aarch64")
  set(host aarch64 aapcs64)
elseif(CMAKE_SYSTEM_PROCESSOR STREQUAL "riscv64")
  set(host riscv64 lp64d)
else()
  set(host x86-64 sysv)
endif()
sample_module(sample ${host})
sample_module(sample_packed ${host} -Wl,-z,max-page-size=64)
sample_module(sample_foreign riscv32 ilp32d --target=riscv32-linux-gnu -march=rv32gc -mabi=ilp32d)

add_executable(dispatch_bench EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/bench/dispatch.cpp)
target_link_libraries(dispatch_bench PRIVATE wherry_runtime gomp)
