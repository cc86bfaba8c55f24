// The filters, tests, methods and functions that a template may use. Names, keywords and defaults
// are all settled here, so that a device sees only a Function and its arguments.
#include "base/error.h"
#include "chat/pack/source.h"
#include "chat/pack/template_syntax.h"

#include <algorithm>

namespace wherry::chat::jinja {
namespace {

struct Parameter {
  std::u32string_view name;
  /// Without one, the parameter is required.
  std::optional<Tree> fallback = {};
};

struct Row {
  Function function;
  /// After any subject.
  std::vector<Parameter> parameters = {};
};

using Rows = std::map<std::u32string_view, Row>;
using enum Function;

const Tree kNone = {Op::None}, kFalse = {Op::Bool}, kEmpty = {.op = Op::String, .text = U""};

const Rows kFilters = {{U"string", {ToString}},
                       {U"int", {ToInt}},
                       {U"list", {ToList}},
                       {U"tojson", {ToJson, {{U"ensure_ascii", kFalse}, {U"indent", kNone}}}},
                       {U"default", {Default, {{U"default_value", kEmpty}, {U"boolean", kFalse}}}},
                       {U"d", {Default, {{U"default_value", kEmpty}, {U"boolean", kFalse}}}},
                       {U"length", {Length}},
                       {U"count", {Length}},
                       {U"first", {First}},
                       {U"last", {Last}},
                       {U"reverse", {Reverse}},
                       {U"join", {Join, {{U"d", kEmpty}}}},
                       {U"items", {Items}},
                       {U"trim", {Strip, {{U"chars", kNone}}}},
                       {U"replace", {Replace, {{U"old"}, {U"new"}, {U"count", kNone}}}},
                       {U"upper", {Upper}},
                       {U"lower", {Lower}},
                       {U"capitalize", {Capitalize}}};

const Rows kTests = {{U"defined", {IsDefined}},   {U"undefined", {IsUndefined}},
                     {U"none", {IsNone}},         {U"boolean", {IsBoolean}},
                     {U"true", {IsTrue}},         {U"false", {IsFalse}},
                     {U"integer", {IsInteger}},   {U"number", {IsNumber}},
                     {U"string", {IsString}},     {U"mapping", {IsMapping}},
                     {U"iterable", {IsIterable}}, {U"sequence", {IsSequence}},
                     {U"odd", {IsOdd}},           {U"even", {IsEven}},
                     {U"in", {In, {{U"seq"}}}},   {U"equalto", {Equal, {{}}}},
                     {U"eq", {Equal, {{}}}},      {U"==", {Equal, {{}}}},
                     {U"ne", {NotEqual, {{}}}},   {U"!=", {NotEqual, {{}}}},
                     {U"lt", {Less, {{}}}},       {U"le", {LessOrEqual, {{}}}},
                     {U"gt", {Greater, {{}}}},    {U"ge", {GreaterOrEqual, {{}}}}};

const Rows kMethods = {{U"get", {Get, {{}, {U"", kNone}}}},
                       {U"items", {Items}},
                       {U"keys", {Keys}},
                       {U"values", {Values}},
                       {U"strip", {Strip, {{U"", kNone}}}},
                       {U"lstrip", {StripLeft, {{U"", kNone}}}},
                       {U"rstrip", {StripRight, {{U"", kNone}}}},
                       {U"split", {Split, {{U"sep", kNone}, {U"maxsplit", kNone}}}},
                       {U"replace", {Replace, {{}, {}, {U"count", kNone}}}},
                       {U"find", {Find, {{}}}},
                       {U"startswith", {StartsWith, {{}}}},
                       {U"endswith", {EndsWith, {{}}}},
                       {U"join", {Join, {{}}}},
                       {U"upper", {Upper}},
                       {U"lower", {Lower}},
                       {U"capitalize", {Capitalize}},
                       {U"title", {Title}}};

const Rows kGlobals = {{U"range", {Range, {{}, {U"", kNone}, {U"", Tree{Op::Int, 0, 1}}}}},
                       {U"raise_exception", {Raise, {{U"message"}}}},
                       {U"strftime_now", {FormatNow, {{U"format"}}}}};

bool isKeyword(const Tree& tree) { return tree.op == Op::Keyword; }

/// Puts each argument in its parameter's place. False if they do not fit.
bool arrange(const Row& row, size_t subjects, std::vector<Tree>& arguments) {
  std::vector<std::optional<Tree>> places(subjects + row.parameters.size());
  for (size_t at = 0; at < arguments.size(); ++at) {
    Tree& given = arguments[at];
    size_t place = at;
    if (isKeyword(given))
      place = subjects + (std::ranges::find(row.parameters, *given.text, &Parameter::name) -
                          row.parameters.begin());
    if (place >= places.size() || places[place])
      return false;
    places[place] = std::move(isKeyword(given) ? given.children[0] : given);
  }
  arguments.clear();
  for (size_t at = 0; at < places.size(); ++at) {
    if (!places[at])
      places[at] = row.parameters[at - subjects].fallback;
    if (!places[at])
      return false;
    arguments.push_back(std::move(*places[at]));
  }
  return true;
}

/// The row that a string names, and null for anything else.
const Row* rowNamedBy(const Tree& tree, const Rows& rows) {
  auto found = tree.op == Op::String ? rows.find(*tree.text) : rows.end();
  return found == rows.end() ? nullptr : &found->second;
}

Tree numberOf(Function function) { return {Op::Int, 0, static_cast<int32_t>(function)}; }

bool isPlainAttribute(const Tree& tree) {
  return tree.op == Op::String && tree.text->find('.') == std::u32string::npos;
}

/// select, reject, selectattr and rejectattr
bool arrangeSelect(const std::u32string& name, std::vector<Tree>& arguments) {
  if (!name.ends_with(U"attr"))
    arguments.insert(arguments.begin() + 1, kNone);
  else if (arguments.size() < 2 || !isPlainAttribute(arguments[1]))
    return false;
  if (arguments.size() > 2) {
    const Row* test = rowNamedBy(arguments[2], kTests);
    if (!test || arguments.size() != 3 + test->parameters.size())
      return false;
    arguments[2] = numberOf(test->function);
  }
  arguments.resize(4, kNone);
  arguments.push_back({Op::Bool, 0, name.starts_with(U"select")});
  return std::ranges::none_of(arguments, isKeyword);
}

bool arrangeMap(std::vector<Tree>& arguments) {
  if (arguments.size() != 2)
    return false;
  Tree given = std::move(arguments[1]);
  if (isKeyword(given)) {
    arguments[1] = numberOf(Item);
    arguments.push_back(std::move(given.children[0]));
    return given.text == U"attribute" && isPlainAttribute(arguments[2]);
  }
  const Row* filter = rowNamedBy(given, kFilters);
  if (!filter || !(filter->parameters.empty() || filter->function == Strip))
    return false;
  arguments[1] = numberOf(filter->function);
  arguments.push_back(kNone);
  return true;
}

} // namespace

Tree makeTree(Op op, uint32_t line, std::vector<Tree> children,
              std::optional<std::u32string> text) {
  constexpr int kTallest = 150;
  int height = children.empty() ? 0 : std::ranges::max_element(children, {}, &Tree::height)->height;
  if (height == kTallest)
    throw SyntaxError(line, "it is nested too deeply");
  return {op, line, 0, std::move(text), std::move(children), height + 1};
}

Tree makeApply(Function function, uint32_t line, std::vector<Tree> arguments) {
  Tree tree = makeTree(Op::Apply, line, std::move(arguments));
  tree.value = static_cast<int32_t>(function);
  return tree;
}

Tree makeUnsupported(uint32_t line, const std::string& what) {
  return makeTree(Op::Unsupported, line, {}, toChars(what + " is not supported", "a name"));
}

bool testTakesArgument(const std::u32string& name) {
  auto row = kTests.find(name);
  return row == kTests.end() || !row->second.parameters.empty();
}

Tree resolveCall(Use use, const std::u32string& name, uint32_t line, std::vector<Tree> arguments) {
  const std::pair<const Rows*, const char*> kUses[] = {
      {&kFilters, "filter"}, {&kTests, "test"}, {&kMethods, "method"}, {&kGlobals, "function"}};
  auto [rows, kind] = kUses[static_cast<size_t>(use)];
  std::string what = format("the {} {}", kind, quoteShort(toUtf8(name)));
  auto applyIf = [&](bool fits, Function function) {
    return fits ? makeApply(function, line, std::move(arguments))
                : makeUnsupported(line, what + " with those arguments");
  };
  if (use == Use::Filter &&
      (name == U"select" || name == U"reject" || name == U"selectattr" || name == U"rejectattr"))
    return applyIf(arrangeSelect(name, arguments), Select);
  if (use == Use::Filter && name == U"map")
    return applyIf(arrangeMap(arguments), Map);
  if (use == Use::Global && name == U"namespace" && std::ranges::all_of(arguments, isKeyword))
    return makeTree(Op::Namespace, line, std::move(arguments));

  auto row = rows->find(name);
  if (row == rows->end())
    return use == Use::Global ? makeTree(Op::Call, line, std::move(arguments), name)
                              : makeUnsupported(line, what);
  Function function = row->second.function;
  bool fits = arrange(row->second, use != Use::Global, arguments);
  // A filter takes any value for its text, and a string's own join has the separator first.
  if (fits && use == Use::Filter && function >= Strip) {
    std::vector<Tree> subject(1);
    subject[0] = std::move(arguments[0]);
    arguments[0] = makeApply(ToString, line, std::move(subject));
  }
  if (fits && use == Use::Method && function == Join)
    std::swap(arguments[0], arguments[1]);
  return applyIf(fits, function);
}

} // namespace wherry::chat::jinja
