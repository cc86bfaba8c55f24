wherry_unit_test(speech SOURCES listener_test.cpp LINKS wherry_speech)
