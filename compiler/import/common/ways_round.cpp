#include "compiler/import/common/ways_round.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

constexpr size_t kMostSuggested = 8;

bool isHandy(const auto& names) { return !names.empty() && names.size() <= kMostSuggested; }

/// Without what names the inputs, which a cut may lack.
ImportOptions withAnyInputs(ImportOptions options) {
  options.shapes.clear();
  options.dims.clear();
  options.frozen.clear();
  return options;
}

AskedShape askedFor(const TensorInfo& tensor) {
  AskedShape shape;
  if (tensor.type != DType::F32)
    shape.type = tensor.type;
  for (const Size& size : tensor.shape)
    if (size.isConstant())
      shape.sizes.emplace_back(size.constant());
    else
      shape.sizes.emplace_back(size.asSymbol() && !size.isLate() ? size.asSymbol()->name : "");
  return shape;
}

std::string cutFlags(const ImportOptions& options) {
  return flagsFor("--inputs", options.cutInputs) + flagsFor("--outputs", options.cutOutputs);
}

class Search {
public:
  Search(const Blocked& blocked, const ImportOptions& options, Trial trial)
      : blocked_(blocked), options_(options), trial_(trial),
        parts_(partsAround(blocked.network, blocked.lost)) {}

  /// These three give flags, or nothing.
  std::string partBefore() const {
    ImportOptions cut = options_;
    cut.cutOutputs = parts_.ends;
    return isHandy(parts_.ends) && (works(cut) || works(withAnyInputs(cut))) ? cutFlags(cut) : "";
  }

  std::string partAfter() const {
    if (!isHandy(parts_.starts))
      return "";
    ImportOptions cut = withAnyInputs(options_);
    cut.cutInputs = parts_.starts;
    Names unstated;
    llvm::copy_if(parts_.starts, std::back_inserter(unstated),
                  [&](const std::string& name) { return !isKnown(name); });
    if (unstated.empty())
      return works(cut) ? cutFlags(cut) : "";

    for (size_t attempt = 0; attempt < std::max<size_t>(blocked_.guesses.size(), 1); ++attempt) {
      Names shapes;
      for (const std::string& name : unstated)
        if (auto shape = blocked_.guesses.empty() ? guess(name) : blocked_.guesses[attempt]) {
          cut.shapes[name] = packShape(*shape);
          shapes.push_back(name + "=" + shape->text());
        }
      if (shapes.size() == unstated.size() && works(cut))
        return cutFlags(cut) + flagsFor("--shape", shapes) +
               " (the model states no shape there, so that is a guess)";
    }
    for (std::string& name : unstated)
      name += "=TYPE:SIZES";
    return cutFlags(cut) + flagsFor("--shape", unstated) +
           " (the model states neither, so fill them in, as in int64:1xn)";
  }

  std::string functions() const {
    for (bool likeInput : {false, true}) {
      ImportOptions bound = withFunctions(options_, likeInput);
      if (!isHandy(blocked_.unknown) || !works(bound))
        continue;
      Names words;
      for (const std::string& op : blocked_.unknown)
        words.push_back(op + "=" + bound.functions[op].symbol + (likeInput ? ",like-input" : ""));
      return flagsFor("--custom", words) +
             (likeInput ? " (if each result has the type and shape of its node's first input)"
                        : "");
    }
    return "";
  }

private:
  /// Options that only need sizes or values besides get a hint of their own.
  bool works(const ImportOptions& options) const {
    try {
      trial_(options);
      return true;
    } catch (const Error& error) {
      return error.kind() == ErrorKind::NeedsSizes || error.kind() == ErrorKind::NeedsValues;
    }
  }

  std::optional<TensorInfo> endingAt(const std::string& tensor, ImportOptions options) const {
    options.cutOutputs = {tensor};
    try {
      return trial_(options).at(0);
    } catch (const Error&) {
      return std::nullopt;
    }
  }

  /// Whether a cut can tell the tensor's type and shape.
  bool isKnown(const std::string& tensor) const {
    ImportOptions alone = withAnyInputs(options_);
    alone.cutInputs = {tensor};
    return endingAt(tensor, alone).has_value();
  }

  /// What it would be if each unknown operator gave the like of its first input.
  std::optional<AskedShape> guess(const std::string& tensor) const {
    std::optional<TensorInfo> found = endingAt(tensor, withFunctions(options_, true));
    return found ? std::optional(askedFor(*found)) : std::nullopt;
  }

  ImportOptions withFunctions(ImportOptions options, bool likeInput) const {
    for (const std::string& op : blocked_.unknown) {
      std::string symbol = "my_";
      for (char c : op.substr(0, 64))
        symbol += llvm::isAlnum(c) ? llvm::toLower(c) : '_';
      options.functions[op] = {symbol, likeInput};
    }
    return options;
  }

  const Blocked& blocked_;
  const ImportOptions& options_;
  Trial trial_;
  Parts parts_;
};

} // namespace

std::string flagsFor(const char* flag, const Names& values) {
  std::string text;
  for (const std::string& value : values) {
    std::string shown = quote(value);
    bool plain = llvm::all_of(
        value, [](char c) { return llvm::isAlnum(c) || llvm::StringRef("_./:=,").contains(c); });
    text += format(" {} ", flag) + (plain ? value : "'");
    for (char c : plain ? "" : shown.substr(1, shown.size() - 2))
      text += c == '\'' ? "'\\''" : std::string(1, c);
    text += plain ? "" : "'";
  }
  return text;
}

std::string waysRound(const Blocked& blocked, const ImportOptions& options, Trial trial) {
  Search search(blocked, options, trial);
  std::string before = search.partBefore(), after = search.partAfter(), text;
  if (!before.empty() || !after.empty())
    text = isCut(options) ? "; or, in place of your own cut, compile" : "; or compile";
  if (!before.empty())
    text += " the part before with" + before + (after.empty() ? "" : " and");
  if (!after.empty())
    text += " the part after with" + after;
  if (std::string functions = search.functions(); !functions.empty())
    text += "; or have your own C or Python program do it, with" + functions;
  return text;
}

} // namespace wherry
