#include "driver/compiler.h"

#include "base/error.h"
#include "base/os/process.h"
#include "driver/fingerprint.h"
#include "driver/outline.h"
#include "driver/progress.h"
#include "io/onnx_external.h"
#include "io/settings.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

namespace wherry::driver {
namespace {

namespace fs = std::filesystem;

Path compilerProgram() {
  Path program = installRoot() / "libexec/wherry/wherry-compiler";
  if (access(program.c_str(), X_OK) != 0)
    throw Error(format("the compiler, {}, is missing", quote(program.string())),
                "keep bin/, libexec/ and share/ together, or build again with `make`");
  return program;
}

[[noreturn]] void failForCrash(const CompilerRequest& request, const ProcessResult& result) {
  std::string message = format("the compiler {}", result.status.text());
  if (!request.model.empty())
    message += format(" while working on {}", quote(request.model.string()));
  std::string_view log = std::string_view(result.errors).substr(0, 2000);
  while (!log.empty()) {
    std::string_view line = log.substr(0, log.find('\n'));
    message += format("\n  {}", line);
    log.remove_prefix(std::min(line.size() + 1, log.size()));
  }
  throw Error(ErrorKind::Crash, message,
              result.status.signal == SIGKILL
                  ? "the machine may have run out of memory"
                  : "this is a fault in Wherry: please report it, with the model");
}

CompilerReply ask(const CompilerRequest& request) {
  ProcessResult result = runProcess({compilerProgram().string()}, encode(request));
  if (!result.status.ok())
    failForCrash(request, result);
  CompilerReply reply = decodeReply(result.output);
  if (reply.kind == ErrorKind::NeedsValues)
    throw NeedsValues(reply.error, reply.hint, reply.neededInputs);
  if (reply.kind == ErrorKind::Failure && request.action != Action::Evaluate)
    reply.kind = ErrorKind::Compile;
  if (!reply.error.empty())
    throw Error(reply.kind, reply.error, reply.hint);
  if (!result.errors.empty())
    tell(Level::Log, result.errors.substr(0, result.errors.find_last_not_of('\n') + 1));
  return reply;
}

std::string nameOf(const Path& model) { return quote(model.filename().string()); }

/// Covers all that decides the compiler's output, and not what the model is called.
std::string cacheKey(const Path& model, const TargetInfo& target, CompileOptions options,
                     Form form) {
  Fingerprint key;
  options.dumpFolder.clear();
  key.addText(encode(CompilerRequest{Action::Compile, {}, options, target.name, form}));
  for (const Path& file : modelsOf(model, options))
    key.addContents(file);
  key.addVersion(compilerProgram());
  key.addVersion(installRoot() / "share/wherry");
  if (std::error_code ignored; fs::is_directory(target.board, ignored))
    key.addContents(target.board);
  return key.finish();
}

/// The files that a model reads, other than itself or those directly in its folder.
std::vector<Path> filesBeyond(const Path& model) {
  std::error_code ignored;
  if (!fs::is_directory(model, ignored))
    return externalDataFiles(model);
  std::vector<Path> files;
  if (!fs::is_regular_file(model / "genai_config.json", ignored))
    return files;
  std::string decoder =
      Settings::fromJson(model / "genai_config.json").text("model.decoder.filename", "");
  if (fs::is_regular_file(model / decoder, ignored))
    files = externalDataFiles(model / decoder);
  std::erase_if(files, [&](const Path& file) {
    return fs::equivalent(file, model / file.filename(), ignored);
  });
  return files;
}

/// The key of a model whose weights are in those other files.
std::string withWeights(const std::string& modelKey, const std::vector<Path>& files) {
  Fingerprint key;
  key.addText(modelKey);
  for (const Path& weights : files) {
    key.addText(weights.filename().string());
    key.addContents(weights);
  }
  return files.empty() ? modelKey : key.finish();
}

Compiled openEntry(CacheEntry entry, std::string_view name) {
  Path path = entry.folder() / name;
  ModuleInfo info = describeModule(path);
  return {std::move(entry), path, info};
}

} // namespace

std::vector<Path> modelsOf(const Path& model, const CompileOptions& options) {
  std::vector<Path> models{model};
  for (const std::string& word : options.methods)
    if (Path own = splitMethod(word).second; !own.empty())
      models.push_back(own);
  return models;
}

std::vector<TargetInfo> listTargets() {
  return targetInfosFromJson(ask({Action::ListTargets}).json);
}

TargetInfo describeTarget(const std::string& text) {
  return targetInfoFromJson(ask({.action = Action::DescribeTarget, .target = text}).json);
}

std::vector<TensorInfo> describeInputs(const Path& model, const CompileOptions& options) {
  Step step("reading " + nameOf(model));
  return moduleInfoFromJson(ask({Action::DescribeInputs, model, options}).json).inputs;
}

ModuleInfo describe(const Path& model, const CompileOptions& options) {
  Step step("reading " + nameOf(model));
  return moduleInfoFromJson(ask({Action::Describe, model, options}).json);
}

std::optional<Outline> outline(const Path& model, const std::string& signature) {
  // A pipe has been read already.
  if (std::error_code ignored; !fs::is_regular_file(model, ignored))
    return std::nullopt;
  Step step("reading " + nameOf(model));
  ProcessResult result =
      runProcess({compilerProgram().string(), "--outline", model.string(), signature});
  return result.status.ok() ? std::optional(outlineFromJson(result.output)) : std::nullopt;
}

Compiled compileCached(const Path& model, const TargetInfo& target, const CompileOptions& options,
                       Form form) {
  std::string_view name = form == Form::Firmware ? "model.elf" : "model.so";
  std::string key = cacheKey(model, target, options, form);
  Cache cache = Cache::fromEnvironment();
  auto find = [&] { return options.dumpFolder.empty() ? cache.find(key) : std::nullopt; };
  // Only a model that is whole in one file is ever kept under this key, so a hit needs no parse.
  if (std::optional<CacheEntry> entry = find())
    return openEntry(std::move(*entry), name);
  std::vector<Path> weights;
  for (const Path& file : modelsOf(model, options))
    std::ranges::copy(filesBeyond(file), std::back_inserter(weights));
  key = withWeights(key, weights);
  if (std::optional<CacheEntry> entry = find())
    return openEntry(std::move(*entry), name);
  CacheEntry entry = cache.draft();
  compile(model, target, options, form, entry.folder() / name);
  // A model that was saved again meanwhile must not be filed under what it used to be.
  if (key == withWeights(cacheKey(model, target, options, form), weights))
    cache.publish(entry, key);
  return openEntry(std::move(entry), name);
}

ModuleInfo compile(const Path& model, const TargetInfo& target, const CompileOptions& options,
                   Form form, const Path& output) {
  Step step("compiling " + nameOf(model));
  return moduleInfoFromJson(ask({Action::Compile, model, options, target.name, form, output}).json);
}

Verdict judge(const Path& model, const CompileOptions& options, Evidence evidence) {
  Step step("evaluating the reference");
  CompilerRequest request{Action::Evaluate, model, options};
  request.options.dumpFolder.clear();
  request.evidence = std::move(evidence);
  return ask(request).verdict;
}

} // namespace wherry::driver
