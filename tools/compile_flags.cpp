#include "tools/compile_flags.h"

#include "base/error.h"
#include "base/text.h"
#include "driver/compiler.h"
#include "io/inputs.h"
#include "tools/camera_flag.h"

#include <algorithm>

namespace wherry {
namespace {

/// Reads each NAME=VALUE. A name may hold '=', and a value never does.
template <typename Parse>
auto parseSettings(const std::vector<std::string>& words, std::string_view flag,
                   std::string_view example, Parse parse) {
  std::map<std::string, decltype(parse(""))> settings;
  std::string hint = format("write it as {} {}", flag, example);
  for (const std::string& word : words) {
    size_t at = word.rfind('=');
    if (at == 0 || at == std::string::npos)
      throw UsageError(format("{} {} gives no name", flag, quote(word)), hint);
    try {
      if (!settings.emplace(word.substr(0, at), parse(word.substr(at + 1))).second)
        throw UsageError(format("{} is given twice for {}", flag, quote(word.substr(0, at))));
    } catch (const UsageError& problem) {
      throw UsageError(problem.what(), hint);
    }
  }
  return settings;
}

Dims parseShape(std::string_view text) {
  Dims dims = parseNumbers<int64_t>(text, "each size in --shape", "x,");
  for (int64_t size : dims)
    requireWithin(size, 0, kMaxSymbolValue, "a size in --shape");
  return dims;
}

Range parseRange(std::string_view text) {
  size_t dots = text.find("..");
  Range range{parseNumber<int64_t>(text.substr(0, dots), "--dim"),
              parseNumber<int64_t>(text.substr(dots == text.npos ? 0 : dots + 2), "--dim")};
  requireWithin(range.low, 0, kMaxSymbolValue, "--dim");
  requireWithin(range.high, range.low, kMaxSymbolValue, "the upper bound of --dim");
  return range;
}

/// K and M are powers of two, as they are in a data sheet's RAM.
int64_t parseBytes(std::string_view text) {
  constexpr std::pair<std::string_view, int> kUnits[] = {
      {"K", 10}, {"k", 10}, {"KB", 10}, {"KiB", 10}, {"M", 20}, {"MB", 20}, {"MiB", 20}};
  int shift = 0;
  for (auto [unit, bits] : kUnits)
    if (shift == 0 && text.ends_with(unit)) {
      text.remove_suffix(unit.size());
      shift = bits;
    }
  auto count = parseNumber<int64_t>(text, "--max-arena");
  requireWithin(count, 0, int64_t{1} << (40 - shift), "--max-arena");
  return count << shift;
}

Function parseFunction(std::string_view text) {
  // C's own, and the C++ ones that a function might be called, as a header serves both.
  constexpr std::string_view kKeywords =
      " and auto bool break case catch char class const continue default delete do double else enum"
      " export extern false float for goto if inline int long namespace new not operator or"
      " register restrict return short signed sizeof static struct switch template this throw true"
      " try typedef union unsigned using void volatile while xor ";
  constexpr std::string_view kLikeInput = ",like-input";
  bool likeInput = text.ends_with(kLikeInput);
  text.remove_suffix(likeInput ? kLikeInput.size() : 0);
  if (!isCIdentifier(text) || kKeywords.find(format(" {} ", text)) != text.npos)
    throw UsageError(format("{} cannot be the name of a C function", quote(text)));
  return {std::string(text), likeInput};
}

void narrow(Size& size, Range wanted, const TensorInfo& input) {
  if (wanted.low < size.range().low || wanted.high > size.range().high)
    throw Error(format("the module's input {} cannot have a size of {} where it has {}",
                       quote(input.name), wanted.low < size.range().low ? wanted.low : wanted.high,
                       size.text()),
                "compile the model again with that shape");
  size = wanted.low == wanted.high ? Size(wanted.low) : Size::symbol(size.asSymbol()->name, wanted);
}

/// Both a name and a path may hold '=', so NAME=FILE is split after the longest name that fits.
const TensorInfo& inputNamedBy(const std::string& word, const std::vector<TensorInfo>& inputs) {
  const TensorInfo* found = nullptr;
  for (const TensorInfo& input : inputs)
    if (word.starts_with(input.name + "=") && (!found || input.name.size() > found->name.size()))
      found = &input;
  if (!found)
    throw Error(format("--freeze {} does not start with the name of an input", quote(word)),
                format("write it as NAME=FILE; the inputs are {}", listTensors(inputs)));
  return *found;
}

} // namespace

void CompileFlags::declareShapes(CommandLine& line) {
  line.option("--shape", "NAME=1x3x224x224", shapes_, "Fix the sizes of an input");
  line.option("--dim", "NAME=N|LOW..HIGH", dims_, "Fix a symbolic dimension, or bound it");
  line.option("--freeze", "NAME=INPUT", frozen_,
              "Make an input a constant, with this file's value");
  line.option("--signature", "KEY", signature_, "Which signature of a TFLite model");
}

void CompileFlags::declareCameras(CommandLine& line) {
  line.option("--input", "NAME=u8,nhwc,bgr,...", cameras_, "Take a camera's frame as it is");
}

void CompileFlags::declare(CommandLine& line) {
  line.option("-t,--target", "TARGET", targets_,
              "PRESET[,key=value]...; see `wherry targets`. Repeat it for variants");
  declareShapes(line);
  line.option("--state", "OUT=IN", states_, "Feed that output back as that input");
  line.option("--inputs", "TENSOR", cutInputs_, "Start the graph at these tensors");
  line.option("--outputs", "TENSOR", cutOutputs_, "End it at these");
  line.option("--custom", "OP=FUNCTION", functions_, "Have your own C function do that operator");
  line.option("--name", "PREFIX", name_, "What starts the symbols of a .a or .o");
  line.option("--precision", "f16", precision_, "Work in float16, on a GPU or an Armv8.2 CPU");
  line.option("--max-arena", "BYTES", maxArena_, "Fit the arena in this much, as in 32768 or 32K");
  line.flag("--round-once", roundOnce_, "Round TFLite's fully connected layers as LiteRT 2 does");
  tuning_.declare(line);
  line.option("--dump-ir", "DIR", dumpFolder_, "Write the IR after each stage there");
}

void CompileFlags::requireModel(const Path& file, const CompileOptions& options) const {
  for (auto [flag, given] : {std::pair("--signature", !signature_.empty()),
                             {"--round-once", roundOnce_},
                             {"--tuning", tuning_.given()},
                             {"--max-arena", !maxArena_.empty()},
                             {"--precision", !precision_.empty()},
                             {"--freeze", !frozen_.empty()},
                             {"--input NAME=u8", !options.cameras.empty()},
                             {"--state", !states_.empty()},
                             {"--inputs", !cutInputs_.empty()},
                             {"--outputs", !cutOutputs_.empty()},
                             {"--custom", !functions_.empty()},
                             {"a second -t", !variants().empty()}})
    if (given && isCompiled(file))
      throw UsageError(
          format("{} is compiled already, so {} can do nothing", quote(file.string()), flag),
          "give the model instead");
}

void CompileFlags::addTargets(CompileOptions& options, const TargetInfo& first,
                              std::optional<int> threads) const {
  options.tuning = tuning_.read(first.name, threads);
  for (const std::string& variant : variants()) {
    std::string name = driver::describeTarget(variant).name;
    options.variants.push_back({name, tuning_.read(name, threads)});
  }
}

CompileOptions CompileFlags::options(const Path& file, std::vector<std::string> cameras) const {
  cameras.insert(cameras.end(), cameras_.begin(), cameras_.end());
  CompileOptions options{
      {.shapes = parseSettings(shapes_, "--shape", "NAME=1x3x224x224", parseShape),
       .dims = parseSettings(dims_, "--dim", "batch=1 or --dim seq=1..512", parseRange),
       .signature = signature_,
       .roundOnce = roundOnce_,
       .cameras = parseCameras(cameras),
       .states = states_,
       .cutInputs = cutInputs_,
       .cutOutputs = cutOutputs_,
       .functions =
           parseSettings(functions_, "--custom", "OP=FUNCTION[,like-input]", parseFunction)},
      {.halfPrecision = precision_ == "f16"},
      {.name = name_, .dumpFolder = dumpFolder_}};
  if (!maxArena_.empty())
    options.maxArena = parseBytes(maxArena_);
  if (!precision_.empty() && precision_ != "f16" && precision_ != "f32")
    throw UsageError(format("{} is not a precision", quote(precision_)), "use f32 or f16");
  requireModel(file, options);
  if (frozen_.empty())
    return options;
  std::vector<TensorInfo> inputs = driver::describeInputs(file, options);
  for (const std::string& word : frozen_) {
    const TensorInfo& input = inputNamedBy(word, inputs);
    if (!options.frozen.emplace(input.name, readInputs({word}, {input}, {})[0]).second)
      throw UsageError(format("--freeze is given twice for {}", quote(input.name)));
  }
  return options;
}

std::vector<TensorInfo> narrowInputs(std::vector<TensorInfo> inputs,
                                     const CompileOptions& options) {
  std::string choices = format("the module's inputs are: {}", listTensors(inputs));
  std::map<std::string, Range> dims = options.dims;
  for (const auto& [name, shape] : options.shapes) {
    auto input = std::ranges::find(inputs, name, &TensorInfo::name);
    if (input == inputs.end() || input->shape.size() != shape.size())
      throw Error(format("the module has no input {} with {} axes", quote(name), shape.size()),
                  choices);
    for (size_t axis = 0; axis < shape.size(); ++axis)
      if (const Size::Atom* symbol = input->shape[axis].asSymbol())
        dims.emplace(symbol->name, Range{shape[axis], shape[axis]});
  }
  for (const auto& [name, range] : dims) {
    bool found = false;
    for (TensorInfo& input : inputs)
      for (Size& size : input.shape)
        if (size.asSymbol() && size.asSymbol()->name == name) {
          narrow(size, range, input);
          found = true;
        }
    if (!found)
      throw Error(format("the module has no dimension called {}", quote(name)), choices);
  }
  for (TensorInfo& input : inputs)
    if (auto shape = options.shapes.find(input.name); shape != options.shapes.end())
      for (size_t axis = 0; axis < input.shape.size(); ++axis)
        narrow(input.shape[axis], {shape->second[axis], shape->second[axis]}, input);
  return inputs;
}

} // namespace wherry
