// Writes wherry/_keywords.py, the types of each function's keywords, from the tables of options.
#include "session/bench.h"
#include "session/chat/chat.h"
#include "session/check/check.h"
#include "session/compile.h"
#include "session/quantize.h"
#include "session/transcribe.h"
#include "session/tune/tune.h"

#include <fmt/format.h>

#include <set>

namespace wherry::session {
namespace {

std::set<std::string> tensorKeywords;

/// The function takes its `own` keywords, and any that the command requires, as parameters.
template <typename Request>
std::string classOf(const char* name, const std::set<std::string>& own = {}) {
  Request request;
  std::string text = format("\n\nclass {}Keywords(TypedDict, total=False):\n", name);
  for (const Option& option : optionsOf(request).rows) {
    if (option.required || own.contains(option.keyword()))
      continue;
    text +=
        format("    #: {}\n    {}: {} | None\n", option.help, option.keyword(), option.annotation);
    if (option.annotation == parse::tensors().annotation)
      tensorKeywords.insert(quote(option.keyword()));
  }
  return text;
}

std::string source() {
  std::string text = R"("""The keywords of each function. The build writes this file."""

from collections.abc import Callable, Mapping, Sequence
from os import PathLike
from typing import Any, Literal, TypeAlias, TypedDict

from wherry._arrays import Array

StrPath: TypeAlias = str | PathLike[str]
#: An array or its file, a list of those, or a dict of them by name.
Tensors: TypeAlias = Any
)";
  text += classOf<ModelRequest>("Model");
  text += classOf<CompileRequest>("Compile");
  text += classOf<InspectRequest>("Inspect");
  text += classOf<CheckRequest>("Check", {"inputs", "expect"});
  text += classOf<BenchRequest>("Bench", {"inputs"});
  text += classOf<ChatRequest>("Chat");
  text += classOf<ReplyOptions>("Reply");
  text += classOf<TranscribeRequest>("Transcribe");
  text += classOf<TranscriberRequest>("Transcriber");
  text += classOf<SpeechOptions>("Speech");
  text += classOf<TuneRequest>("Tune", {"inputs", "tuning"});
  text += classOf<QuantizeRequest>("Quantize");
  return text + format("\n\nTENSOR_KEYWORDS = {{{}}}\n", fmt::join(tensorKeywords, ", "));
}

} // namespace
} // namespace wherry::session

int main(int, char** argv) { wherry::writeFileAtomically(argv[1], wherry::session::source()); }
