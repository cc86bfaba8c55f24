# The package is put together in build/python/wherry, where it finds the programs above it.
find_package(nanobind CONFIG QUIET PATHS ${WHERRY_PYTHON_PACKAGES} PATH_SUFFIXES nanobind/cmake
             NO_DEFAULT_PATH)
if(NOT nanobind_FOUND)
  message(FATAL_ERROR "Found no nanobind. Run scripts/setup.sh build, or set WHERRY_PYTHON to OFF.")
endif()

set(package ${PROJECT_BINARY_DIR}/python/wherry)
nanobind_add_module(wherry_python NB_SUPPRESS_WARNINGS NOMINSIZE NB_DOMAIN wherry
  native/calls.cpp native/chat.cpp
  native/device.cpp native/functions.cpp native/inspect.cpp
  native/native.cpp native/runtime.cpp native/session.cpp native/speech.cpp)
target_link_libraries(wherry_python PRIVATE wherry_runtime wherry_session)
# Whatever else is in the process, it can neither see our symbols nor stand in for them.
target_link_options(wherry_python PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/native/exports.map)
set_source_files_properties(native/native.cpp PROPERTIES
  COMPILE_DEFINITIONS WHERRY_VERSION="${PROJECT_VERSION}")
set_target_properties(wherry_python PROPERTIES OUTPUT_NAME _native LIBRARY_OUTPUT_DIRECTORY ${package})

add_executable(wherry_keywords keywords.cpp)
target_link_libraries(wherry_keywords PRIVATE wherry_session)
target_compile_options(wherry_keywords PRIVATE -O0)
add_custom_command(OUTPUT ${package}/_keywords.py COMMAND wherry_keywords ${package}/_keywords.py
  DEPENDS wherry_keywords)
add_custom_target(wherry_python_keywords DEPENDS ${package}/_keywords.py)
add_dependencies(wherry_python wherry wherry_python_keywords)

# Python cannot load a sanitized library, which writing the stub would take.
if(NOT WHERRY_SANITIZE)
  nanobind_add_stub(wherry_python_stub MODULE _native OUTPUT ${package}/_native.pyi
    PYTHON_PATH ${package} DEPENDS wherry_python)
endif()

# Links to sources that have gone.
file(GLOB links ${package}/*.py*)
foreach(link ${links})
  if(NOT EXISTS ${link})
    file(REMOVE ${link})
  endif()
endforeach()
file(MAKE_DIRECTORY ${package})
file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/wherry wherry/*.py)
foreach(source ${sources} py.typed)
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR}/wherry/${source} ${package}/${source} SYMBOLIC)
endforeach()

if(SKBUILD)
  install(TARGETS wherry_python LIBRARY DESTINATION .)
  install(FILES ${package}/_keywords.py ${package}/_native.pyi DESTINATION .)
  file(GLOB licence ${nanobind_DIR}/../../nanobind-*.dist-info/licenses/LICENSE)
  install(FILES ${licence} DESTINATION share/doc/wherry/third-party RENAME nanobind.txt)
endif()
