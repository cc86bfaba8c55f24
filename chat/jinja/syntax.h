// A chat template as a tree, which pack/template_parser.cpp makes and render.cpp walks. Modules
// store these numbers, so new ones go at the end of their lists.
#pragma once

#include <stdint.h>

namespace wherry::chat::jinja {

/// Each comment gives the children. "Named" means that the node's value is the number of a string.
enum class Op : uint16_t {
  Absent,      ///< An optional child that is left out. It is undefined.
  Unsupported, ///< Named: what is wrong. It fails only if it is reached.

  Block, ///< Statements.
  Print, ///< An expression.
  If,    ///< Pairs of a condition and a block.
  For,   ///< A target, the items, a condition, the body, and the block for no items.
  Set,   ///< A target (a Name, a Tuple of those, or an Item of a namespace), and a value.
  Macro, ///< Named. The body, and a Keyword for each parameter.
  Break,
  Continue,

  None,
  Bool,
  Int,
  String, ///< Named.
  Name,   ///< Named.
  List,
  Tuple,
  Dict,      ///< Keys and values in turn.
  Namespace, ///< Keywords.
  Keyword,   ///< Named. A value.
  Capture,   ///< A block, whose output is the value.
  And,
  Or,
  Conditional, ///< A condition, and the value if it holds and if not.
  Call,        ///< Named: a macro. Values, and then Keywords.
  Apply,       ///< The value is a Function. All its arguments, with the defaults filled in.
};

/// Operators, filters, tests and methods. pack/template_functions.cpp has their parameters.
enum class Function : uint8_t {
  Not,
  Add,
  Subtract,
  Multiply,
  FloorDivide,
  Modulo,
  Concatenate,
  Equal,
  NotEqual,
  Less,
  LessOrEqual,
  Greater,
  GreaterOrEqual,
  In,
  Item,
  Slice,

  IsDefined,
  IsUndefined,
  IsNone,
  IsBoolean,
  IsTrue,
  IsFalse,
  IsInteger,
  IsNumber,
  IsString,
  IsMapping,
  IsIterable,
  IsSequence,
  IsOdd,
  IsEven,

  ToString,
  ToInt,
  ToList,
  ToJson,
  Default,
  Length,
  First,
  Last,
  Reverse,
  Join,
  Select, ///< The items, an attribute or none, a test or none, its argument, and what to keep.
  Map,    ///< The items, a Function, and its second argument.
  Get,
  Items,
  Keys,
  Values,
  Range,
  Raise,
  FormatNow,

  // These take a string first.
  Strip,
  StripLeft,
  StripRight,
  Split,
  Replace,
  Find,
  StartsWith,
  EndsWith,
  Upper,
  Lower,
  Capitalize,
  Title,
};

constexpr uint32_t kMostArguments = 5;

struct Node {
  Op op;
  uint16_t line;
  int32_t value;
  uint32_t firstChild, childCount;
};

} // namespace wherry::chat::jinja
