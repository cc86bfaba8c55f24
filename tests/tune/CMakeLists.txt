wherry_unit_test(tune SOURCES search_test.cpp LINKS wherry_tune)
