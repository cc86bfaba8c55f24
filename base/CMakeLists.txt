find_package(fmt REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

wherry_library(base
  SOURCES compare.cpp dtype.cpp error.cpp format.cpp size.cpp size_text.cpp tensor.cpp text.cpp module/elf_note.cpp
          module/module_info.cpp module/outline.cpp module/state.cpp module/stored_state.cpp module/symbol_prefix.cpp
          module/target_info.cpp os/descriptor.cpp
          os/file.cpp os/interrupt.cpp os/process.cpp options/asked_shape.cpp
          options/option.cpp options/table.cpp
  LINKS wherry_abi Threads::Threads ${CMAKE_DL_LIBS} fmt::fmt nlohmann_json::nlohmann_json
        ICU::uc)
wherry_precompile(wherry_base)

wherry_library(rounding SOURCES block_rounding.cpp LINKS wherry_base)
