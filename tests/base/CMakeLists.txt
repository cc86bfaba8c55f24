wherry_unit_test(base SOURCES process_test.cpp size_test.cpp LINKS wherry_base)
