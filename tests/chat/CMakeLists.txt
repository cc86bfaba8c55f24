wherry_unit_test(reply SOURCES reply_test.cpp LINKS wherry_chat wherry_chat_pack)
