# Hexagon has two programs of ours, each for every version from v66 on: the server that QEMU runs, and
# the library that runs modules on a real DSP.

set(hexagon --target=hexagon-unknown-linux-musl -mcpu=hexagonv66)
set(work ${scratch}/linux-hexagon-default)
set(out ${WHERRY_SHARE_DIR}/runtime/linux-hexagon-default)
set(library ${WHERRY_SHARE_DIR}/dsp/libwherry_hexagon_skel.so)
file(MAKE_DIRECTORY ${work} ${out} ${WHERRY_SHARE_DIR}/dsp)
set(link ${WHERRY_LLD} --threads=1 --gc-sections --strip-all)

set(objects)
foreach(part no_libc server runtime)
  cross_compile(${work}/${part}.o ${scratch}/${part}.cpp ${hexagon})
  list(APPEND objects ${work}/${part}.o)
endforeach()
add_custom_command(OUTPUT ${out}/wherry-device-static DEPENDS ${objects} VERBATIM
  COMMAND ${link} -static ${objects} -o ${out}/wherry-device-static)

set(dsp drivers/fastrpc/dsp)
unity_source(dsp runtime cross/memory.cpp text.cpp thread_pool.cpp ${dsp}/clocks.cpp
             ${dsp}/models.cpp ${dsp}/runner.cpp ${dsp}/skeleton.cpp ${dsp}/system.cpp)
cross_compile(${work}/dsp.o ${scratch}/dsp.cpp ${hexagon})
# Qualcomm's own libraries name these two, which the DSP has already loaded.
stub_library(dsp libc.so)
stub_library(dsp libgcc.so)
link_stubs(stubs dsp ${work} ${hexagon})
# lld leaves .got.plt as zeros, which lazy binding would jump through, hence -z now.
add_custom_command(OUTPUT ${library} VERBATIM
  DEPENDS ${work}/dsp.o ${stubs} ${here}/../${dsp}/library.ld
  COMMAND ${link} -shared -soname libwherry_hexagon_skel.so -T ${here}/../${dsp}/library.ld
          -Bsymbolic --hash-style=sysv -z defs -z now -z text -z norelro -z max-page-size=4096
          ${work}/dsp.o ${stubs} -o ${library})

add_custom_target(device-hexagon DEPENDS ${out}/wherry-device-static ${library})
add_dependencies(devices device-hexagon)
