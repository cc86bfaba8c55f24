// wherry-compiler: answers one request from the `wherry` command. Only this program links LLVM.
#include "base/error.h"
#include "compiler/compile.h"
#include "compiler/evaluate.h"
#include "compiler/import/outline.h"
#include "driver/message.h"

#include <unistd.h>

#include <cstdio>

namespace wherry {
namespace {

CompilerReply answer(const CompilerRequest& request) {
  const auto& [action, model, options, target, form, output, evidence] = request;
  switch (action) {
  case Action::ListTargets: return {.json = toJson(listPresets())};
  case Action::DescribeTarget: return {.json = toJson(describeTarget(parseTarget(target)))};
  case Action::DescribeInputs: return {.json = toJson(ModuleInfo{describeInputs(model, options)})};
  case Action::Describe: return {.json = toJson(describe(model, options))};
  case Action::Compile:
    return {.json = toJson(compile(model, parseTarget(target), options, form, output))};
  case Action::Evaluate: break;
  }
  return {.verdict = judge(model, options, evidence)};
}

CompilerReply answerOrExplain(std::string_view request) {
  try {
    return answer(decodeRequest(request));
  } catch (const NeedsValues& error) {
    return {.error = error.what(),
            .hint = error.hint(),
            .kind = error.kind(),
            .neededInputs = error.inputs};
  } catch (const Error& error) {
    return {error.what(), error.hint(), error.kind()};
  } catch (const std::bad_alloc&) {
    return {"the compiler ran out of memory", "try smaller shapes, or a machine with more"};
  } catch (const std::filesystem::filesystem_error& error) {
    return {format("cannot use {}: {}", quote(error.path1().string()), error.code().message())};
  }
}

std::string readRequest() {
  std::string request;
  char block[1 << 16];
  while (size_t got = std::fread(block, 1, sizeof block, stdin))
    request.append(block, got);
  return request;
}

int printOutline(const Path& model, const std::string& signature) {
  try {
    return std::puts(toJson(outlineOf(model, signature)).c_str()) < 0 ? 1 : 0;
  } catch (const Error& error) {
    std::fputs(error.report().c_str(), stderr);
    return 1;
  }
}

} // namespace
} // namespace wherry

int main(int argc, char** argv) {
  if (argc == 4 && argv[1] == std::string_view("--outline"))
    return wherry::printOutline(argv[2], argv[3]);
  if (argc > 1 || isatty(STDIN_FILENO)) {
    std::fputs("error: wherry-compiler is started by wherry\nhint: run `wherry compile`\n", stderr);
    return 2;
  }
  // Whatever a library prints must not end up in the reply.
  FILE* replies = fdopen(dup(STDOUT_FILENO), "w");
  dup2(STDERR_FILENO, STDOUT_FILENO);
  std::string reply = encode(wherry::answerOrExplain(wherry::readRequest()));
  bool sent = replies && std::fwrite(reply.data(), 1, reply.size(), replies) == reply.size();
  return sent && std::fclose(replies) == 0 ? 0 : 1;
}
