# cmake -DSYMBOL=name -P Embed.cmake turns name.bc into name.cpp, which defines it as a string_view.
file(READ ${SYMBOL}.bc hex HEX)
string(REGEX REPLACE "(..)" "\\\\x\\1" escaped "${hex}")
file(WRITE ${SYMBOL}.cpp "#include <string_view>
using namespace std::literals;
namespace wherry { extern const std::string_view ${SYMBOL} = \"${escaped}\"sv; }
")
