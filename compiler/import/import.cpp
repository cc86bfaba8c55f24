#include "compiler/import/import.h"

#include "base/error.h"
#include "compiler/graph/summary.h"
#include "compiler/import/common/problems.h"
#include "compiler/import/common/ways_round.h"
#include "compiler/import/mlir/model.h"
#include "compiler/import/onnx/model.h"
#include "compiler/import/outline.h"
#include "compiler/import/pretrained/pretrained.h"
#include "compiler/import/tflite/model.h"

namespace wherry {
namespace {

using namespace std::string_view_literals;

/// A file that is often given in place of a model.
struct Mistake {
  size_t offset;
  std::string_view magic;
  const char* what;
  const char* hint;
};

constexpr const char* kGiveModel = "give the path of an .onnx, .tflite, .gguf or .mlir file";

constexpr Mistake kMistakes[] = {
    {0, "version https://git-lfs", "a Git LFS pointer, not the model itself",
     "fetch the model with `git lfs pull`"},
    {0,
     "\x7f"
     "ELF",
     "compiled code, not a model", "give the model that it was compiled from"},
    {0, "PK\x03\x04", "a zip archive, such as a PyTorch checkpoint or an .npz, not a model",
     "unpack it, or export the model with torch.onnx.export"},
    {4, "ORTM", "in ONNX Runtime's own .ort format, which only it reads",
     "give the .onnx file that it was converted from"},
    {0, "\x1f\x8b", "compressed with gzip", "unpack it first"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model",
     "convert it to ONNX, with tf2onnx for example"},
    {0, "\x93NUMPY", "a NumPy array, not a model", kGiveModel},
    {0, "\x89PNG", "a picture, not a model", kGiveModel},
    {0, "\xff\xd8\xff", "a picture, not a model", kGiveModel},
    {0, "<!DOCTYPE", "a web page, not a model",
     "download the file itself, not the page that shows it"},
    {0, "<!doctype", "a web page, not a model",
     "download the file itself, not the page that shows it"},
    {8, "{\""sv, "a safetensors file, which has weights but no graph",
     "give the folder that holds it and its config.json, or export the model with "
     "torch.onnx.export"},
};

void refuseWeightBits(const Path& path, const ImportOptions& options, const char* cure) {
  if (options.weightBits != 0)
    throw UsageError(
        format("--weights is for a Hugging Face folder or a GGUF file, and {} is neither",
               quote(path.string())),
        format("leave it out, and {}", cure));
}

void refuseMistakes(const Path& path, std::string_view contents, const ImportOptions& options) {
  if (isTflite(contents))
    return refuseWeightBits(path, options, "quantise it with the converter that wrote it");
  if (contents.empty())
    throw Error(format("{} is empty", quote(path.string())), "download or export the model again");
  for (const Mistake& mistake : kMistakes)
    if (contents.size() > mistake.offset &&
        contents.substr(mistake.offset).starts_with(mistake.magic))
      throw Error(format("{} is {}", quote(path.string()), mistake.what), mistake.hint);
  refuseWeightBits(
      path, options,
      "quantise an ONNX model with `wherry quantize MODEL --calibrate FOLDER -o OUT.onnx`");
  if (!options.signature.empty())
    throw Error(format("{} is not a TFLite model, so it has no signatures", quote(path.string())),
                "leave out --signature");
  if (options.roundOnce)
    throw UsageError(
        format("{} is not a TFLite model, so --round-once can do nothing", quote(path.string())),
        "leave it out");
  if (isMlir(path, contents) && (isCut(options) || !options.functions.empty()))
    throw Error(format("{} is MLIR, whose values have no names to cut at and whose operations are "
                       "all known",
                       quote(path.string())),
                "edit the text instead of using --inputs, --outputs or --custom");
}

/// Calls `work` with the name of the method that `options` pick.
auto withMethod(const Pretrained& model, const Path& path, const ImportOptions& options,
                auto work) {
  const std::pair<const char*, bool> foreign[] = {{"--inputs or --outputs", isCut(options)},
                                                  {"--custom", !options.functions.empty()},
                                                  {"--freeze", !options.frozen.empty()},
                                                  {"--input", !options.cameras.empty()},
                                                  {"--round-once", options.roundOnce}};
  for (auto [flag, given] : foreign)
    if (given)
      throw UsageError(format("{} has an architecture's own graph, which takes no {}",
                              quote(path.string()), flag),
                       "leave it out");
  return namingFile(path, "restore the settings and the weights that came with the model",
                    [&] { return work(model.methodNamed(options.signature)); });
}

Graph importFile(mlir::ModuleOp module, const Path& path, const ImportOptions& options) {
  FileContents file(path);
  refuseMistakes(path, file.text(), options);
  return isTflite(file.text())       ? importTflite(module, path, file.text(), options)
         : isMlir(path, file.text()) ? importMlir(module, path, file.text(), options)
                                     : OnnxModel(path, file.text(), options).import(module);
}

std::vector<TensorInfo> inputsOfFile(const Path& path, const ImportOptions& options) {
  FileContents file(path);
  refuseMistakes(path, file.text(), options);
  return isTflite(file.text())       ? tfliteInputs(path, file.text(), options)
         : isMlir(path, file.text()) ? mlirInputs(path, file.text(), options)
                                     : OnnxModel(path, file.text(), options).inputs();
}

std::vector<TensorInfo> importAside(const Path& path, const ImportOptions& options) {
  mlir::MLIRContext context(mlir::MLIRContext::Threading::DISABLED);
  context.loadDialect<graph::GraphDialect, mlir::func::FuncDialect>();
  mlir::OwningOpRef module(mlir::ModuleOp::create(mlir::UnknownLoc::get(&context)));
  return graph::summarize(importFile(*module, path, options)).outputs;
}

/// Whether a model that asks for fixed sizes still does once it has some.
bool needsMoreThanSizes(const Path& path, ImportOptions options) {
  for (const TensorInfo& input : inputsOfFile(path, options))
    for (const Size& size : input.shape)
      if (const Size::Atom* symbol = size.asSymbol()) {
        int64_t any = std::clamp<int64_t>(4, size.range().low, size.range().high);
        options.dims[symbol->name] = {any, any};
      }
  if (!llvm::all_of(inputsOfFile(path, options), [](auto& input) { return isStatic(input.shape); }))
    return false;
  try {
    importAside(path, options);
    return false;
  } catch (const Error& error) {
    return error.kind() == ErrorKind::NeedsSizes;
  }
}

auto withWaysRound(const Path& path, const ImportOptions& options, auto work) {
  try {
    return work();
  } catch (const Blocked& blocked) {
    Error error(blocked.kind(), blocked.what(), blocked.hint());
    if (error.kind() == ErrorKind::NeedsSizes) {
      if (!needsMoreThanSizes(path, options))
        throw;
      error =
          Error(ErrorKind::Compile, error.what(),
                "that depends on data, whatever the sizes: export the model with a constant there");
    }
    auto trial = [&](const ImportOptions& others) { return importAside(path, others); };
    throw Error(error.kind(), error.what(), error.hint() + waysRound(blocked, options, trial));
  }
}

} // namespace

Graph importModel(mlir::ModuleOp module, const Path& path, const ImportOptions& options,
                  OpenModels* open) {
  OpenModels alone;
  std::shared_ptr<Pretrained>& model = (open ? *open : alone)[path];
  if (!model)
    model = openPretrained(path);
  auto importMethod = [&](const std::string& name) { return model->import(module, name, options); };
  Graph graph =
      model ? withMethod(*model, path, options, importMethod)
            : withWaysRound(path, options, [&] { return importFile(module, path, options); });
  graph::eraseUnused(graph);
  return graph;
}

std::vector<TensorInfo> importInputs(const Path& path, const ImportOptions& options) {
  if (std::unique_ptr<Pretrained> model = openPretrained(path))
    return withMethod(*model, path, options,
                      [&](const std::string& name) { return model->inputs(name, options); });
  return withWaysRound(path, options, [&] { return inputsOfFile(path, options); });
}

Outline outlineOf(const Path& path, const std::string& signature) {
  FileContents file(path);
  refuseMistakes(path, file.text(), {});
  return isTflite(file.text()) ? outlineOfTflite(file.text(), signature)
                               : outlineOfOnnx(path, file.text());
}

} // namespace wherry
