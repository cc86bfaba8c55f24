wherry_library(tune SOURCES records.cpp search.cpp LINKS wherry_base)
target_compile_options(wherry_tune PRIVATE $<$<CONFIG:Release>:-O1>)
