# Debian's ONNX schema is too old, so it comes from the onnx package that the set-up installs.
find_package(Protobuf REQUIRED)
find_file(WHERRY_ONNX_PROTO onnx/onnx-ml.proto PATHS ${WHERRY_PYTHON_PACKAGES} NO_DEFAULT_PATH)
if(NOT WHERRY_ONNX_PROTO)
  message(FATAL_ERROR "Found no ONNX schema. Run scripts/setup.sh build, or set WHERRY_ONNX_PROTO "
                      "to the onnx-ml.proto of the onnx package on PyPI.")
endif()
set(schema ${CMAKE_CURRENT_BINARY_DIR}/schema)
configure_file(${WHERRY_ONNX_PROTO} ${schema}/onnx/onnx-ml.proto COPYONLY)
add_custom_command(
  OUTPUT ${schema}/onnx/onnx-ml.pb.cc ${schema}/onnx/onnx-ml.pb.h
  COMMAND protobuf::protoc --proto_path=. --cpp_out=. onnx/onnx-ml.proto
  DEPENDS ${schema}/onnx/onnx-ml.proto
  WORKING_DIRECTORY ${schema})

wherry_library(onnx_schema
  SOURCES onnx_external.cpp onnx_model.cpp onnx_tensor.cpp ${schema}/onnx/onnx-ml.pb.cc
  LINKS wherry_base protobuf::libprotobuf-lite)
target_include_directories(wherry_onnx_schema SYSTEM PUBLIC ${schema})
set_source_files_properties(${schema}/onnx/onnx-ml.pb.cc PROPERTIES COMPILE_OPTIONS "-w;-O1")

# libzip's own CMake package insists on its command-line tools, which we have no use for.
find_package(PkgConfig REQUIRED)
pkg_check_modules(ZIP REQUIRED IMPORTED_TARGET libzip)
pkg_check_modules(EXIF REQUIRED IMPORTED_TARGET libexif)
pkg_check_modules(STB REQUIRED IMPORTED_TARGET stb)
wherry_library(io
  SOURCES exif.cpp inputs.cpp labels.cpp npy.cpp npz.cpp number.cpp picture.cpp resample.cpp
          samples.cpp table.cpp truth.cpp
  LINKS wherry_base wherry_onnx_schema PkgConfig::EXIF PkgConfig::ZIP PkgConfig::STB)
wherry_precompile(wherry_io)

wherry_library(checkpoints
  SOURCES gguf.cpp json_file.cpp safetensors.cpp settings.cpp
  LINKS wherry_base)

pkg_check_modules(SOUND REQUIRED IMPORTED_TARGET sndfile speexdsp)
wherry_library(wav SOURCES wav.cpp LINKS wherry_base PkgConfig::SOUND)
wherry_library(speech_rules SOURCES speech_rules.cpp LINKS wherry_checkpoints)
