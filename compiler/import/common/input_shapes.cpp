#include "compiler/import/common/input_shapes.h"

#include "base/options/asked_shape.h"
#include "compiler/import/common/ways_round.h"

#include <llvm/ADT/STLExtras.h>
#include <llvm/ADT/StringExtras.h>

namespace wherry {
namespace {

/// Converters write these for "any size", and do not mean that all such sizes are equal.
bool isAnonymous(const std::string& name) {
  return name == "None" || name == "unk" || llvm::none_of(name, llvm::isAlpha);
}

std::string identifierFor(const std::string& name) {
  std::string identifier = llvm::isDigit(name[0]) ? "_" : "";
  for (char c : name.substr(0, 64))
    identifier += llvm::isAlnum(c) ? c : '_';
  return identifier.starts_with("__") ? "dim" + identifier : identifier;
}

template <typename Range>
std::string listed(const Range& names) {
  return llvm::join(llvm::map_range(names, [](const std::string& name) { return quote(name); }),
                    ", ");
}

class Resolver {
public:
  Resolver(std::vector<DeclaredInput> inputs, const ImportOptions& options)
      : inputs_(std::move(inputs)), options_(options) {}

  std::vector<Shape> resolve() {
    freeSizes();
    for (DeclaredInput& input : inputs_)
      nameDimensions(input);
    if (auto every = options_.dims.find("*"); every != options_.dims.end())
      for (const std::string& name : llvm::make_first_range(dimensions_))
        applyDim(name, every->second);
    for (const auto& [name, range] : options_.dims)
      if (name != "*")
        applyDim(name, range);
    for (const auto& [name, dims] : options_.shapes)
      applyShape(inputNamed(name), unpackShape(dims));
    for (const auto& [name, value] : options_.frozen)
      applyShape(inputNamed(name), {{value.dims().begin(), value.dims().end()}});
    std::vector<Shape> shapes;
    for (const DeclaredInput& input : inputs_) {
      if (!input.shape)
        throw Error(ErrorKind::NeedsSizes,
                    format("the model does not say what shape its input {} has", quote(input.name)),
                    format("give it one, with a name for each free size, as in{}",
                           flagsFor("--shape", {input.name + "=nx3x224x224"})));
      shapes.push_back(shapeOf(input));
    }
    return shapes;
  }

private:
  struct Dimension {
    std::string symbol;
    Range range{0, kMaxSymbolValue};
  };

  void nameDimensions(DeclaredInput& input) {
    for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis) {
      auto* name = std::get_if<std::string>(&(*input.shape)[axis]);
      if (name && isAnonymous(*name))
        *name = format("{}_{}", input.name, axis);
      if (!name || dimensions_.contains(*name))
        continue;
      std::string symbol = identifierFor(*name);
      while (declaredNameOf_.contains(symbol))
        symbol += '_';
      dimensions_[*name] = {symbol};
      declaredNameOf_[symbol] = *name;
    }
  }

  Shape shapeOf(const DeclaredInput& input) const {
    Shape shape;
    for (const auto& dimension : *input.shape) {
      const auto* name = std::get_if<std::string>(&dimension);
      shape.push_back(name ? Size::symbol(dimensions_.at(*name).symbol, dimensions_.at(*name).range)
                           : std::get<int64_t>(dimension));
    }
    return shape;
  }

  void applyDim(const std::string& name, Range range) {
    auto alias = declaredNameOf_.find(name);
    auto found = dimensions_.find(
        dimensions_.contains(name) || alias == declaredNameOf_.end() ? name : alias->second);
    if (found == dimensions_.end())
      throw Error(format("the model has no dimension named {}", quote(name)),
                  dimensions_.empty()
                      ? "all of its sizes are fixed, so leave out --dim"
                      : "its dimensions are " + listed(llvm::make_first_range(dimensions_)));
    if (range.low < 0 || range.low > range.high || range.high > kMaxSymbolValue)
      throw Error(
          format("the dimension {} cannot be from {} to {}", quote(name), range.low, range.high),
          format("give sizes from 0 to {}, the smaller first", kMaxSymbolValue));
    found->second.range = range;
  }

  DeclaredInput& inputNamed(const std::string& name) {
    auto input = std::ranges::find(inputs_, name, &DeclaredInput::name);
    if (input == inputs_.end())
      throw Error(format("the model has no input named {}", quote(name)),
                  "its inputs are " + listed(llvm::map_range(
                                          inputs_, [](const auto& input) { return input.name; })));
    return *input;
  }

  /// A size that --shape leaves free is so whatever the model says, and takes any name it is given.
  /// So do the sizes that the model ties to it, unless they are given names of their own.
  void freeSizes() {
    std::map<DeclaredInput::Dimension, std::string> renamed;
    std::map<DeclaredInput::Dimension*, std::string> given;
    for (const auto& [inputName, dims] : options_.shapes) {
      DeclaredInput& input = inputNamed(inputName);
      AskedShape asked = unpackShape(dims);
      if (!input.shape)
        input.shape = asked.sizes;
      if (input.shape->size() != asked.sizes.size())
        continue;
      for (auto [declared, size] : llvm::zip(*input.shape, asked.sizes)) {
        const auto *name = std::get_if<std::string>(&size),
                   *old = std::get_if<std::string>(&declared);
        bool isTied = old && !isAnonymous(*old);
        if (!name || (isTied && name->empty()))
          continue;
        given[&declared] = *name;
        if (isTied)
          renamed.emplace(declared, *name);
      }
    }
    for (DeclaredInput& input : inputs_)
      for (size_t axis = 0; input.shape && axis < input.shape->size(); ++axis)
        if (DeclaredInput::Dimension& size = (*input.shape)[axis]; given.contains(&size))
          size = given[&size];
        else if (renamed.contains(size))
          size = renamed[size];
  }

  void applyShape(DeclaredInput& input, const AskedShape& asked) {
    if (!input.shape)
      input.shape = asked.sizes;
    Shape declared = shapeOf(input);
    bool fits = declared.size() == asked.sizes.size(), fixed = false;
    for (size_t axis = 0; fits && axis < declared.size(); ++axis) {
      const auto* size = std::get_if<int64_t>(&asked.sizes[axis]);
      if (!size)
        continue;
      Range range = shapeOf(input)[axis].range();
      fits = *size >= range.low && *size <= range.high;
      const auto* dimension = std::get_if<std::string>(&(*input.shape)[axis]);
      fixed = !dimension;
      if (dimension)
        dimensions_[*dimension].range = {*size, *size};
    }
    if (!fits)
      throw Error(
          format("input {} has the shape {}, so it cannot be {}", quote(input.name),
                 toString(declared), asked.text()),
          fixed ? "if the model's nodes can take another size, free it with a name in --shape, "
                  "which --dim can then fix"
                : "give a size for each axis, within what --dim and the other inputs allow");
  }

  std::vector<DeclaredInput> inputs_;
  const ImportOptions& options_;
  std::map<std::string, Dimension> dimensions_;
  std::map<std::string, std::string> declaredNameOf_;
};

} // namespace

std::vector<Shape> resolveInputShapes(const std::vector<DeclaredInput>& inputs,
                                      const ImportOptions& options) {
  return Resolver(inputs, options).resolve();
}

} // namespace wherry
