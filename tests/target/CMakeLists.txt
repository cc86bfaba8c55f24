wherry_unit_test(target SOURCES target_test.cpp LINKS wherry_target)
