wherry_unit_test(driver SOURCES cache_test.cpp message_test.cpp LINKS wherry_driver)
