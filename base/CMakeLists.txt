find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_package(nlohmann_json 3.10 REQUIRED)

wherry_library(base
  SOURCES descriptor.cpp dtype.cpp elf_note.cpp error.cpp file.cpp interrupt.cpp module_info.cpp
          process.cpp size.cpp size_text.cpp state.cpp target_info.cpp tensor.cpp text.cpp
  LINKS wherry_abi Threads::Threads ${CMAKE_DL_LIBS} fmt::fmt nlohmann_json::nlohmann_json)
