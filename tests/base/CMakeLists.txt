wherry_unit_test(base SOURCES size_test.cpp LINKS wherry_base)
