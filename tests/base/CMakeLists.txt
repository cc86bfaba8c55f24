wherry_unit_test(base SOURCES block_rounding_test.cpp process_test.cpp size_test.cpp
                 LINKS wherry_base wherry_rounding)
