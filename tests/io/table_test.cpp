#include "base/error.h"
#include "io/inputs.h"

#include <gmock/gmock.h>

namespace wherry {
namespace {

using namespace std::string_view_literals;
using testing::HasSubstr;

Tensor read(std::string_view text, const Shape& shape, DType type = DType::F32) {
  TemporaryFolder folder;
  writeFileAtomically(folder.path() / "x.csv", text);
  return readInputs({folder.path() / "x.csv"}, {{"x", type, shape}}, {})[0];
}

std::string refusal(std::string_view text, const Shape& shape, DType type = DType::F32) {
  try {
    return "accepted as " + toString(read(text, shape, type).dims());
  } catch (const Error& error) {
    return error.what();
  }
}

const Size kRows = Size::symbol("rows"), kColumns = Size::symbol("columns");

TEST(Table, EverySpellingGivesTheSameNumbers) {
  for (std::string_view text : {
           "1234.5,-2.25,3\n4,0.5,6\n",
           "1234.5, -2.25, 3\r\n4, 0.5, 6\r\n\r\n",
           "1234.5 -2.25  3\r  4\t0.5 6",
           "1234.5;-2.25;3;\n4;0.5;6;\n",
           "1234.5\t-2.25\t3\n4\t0.5\t6\n",
           "1234,5\t-2,25\t3\n4\t0,5\t6\n",
           "1234,5;-2,25;3\n4;0,5;6\n",
           "1234,5 -2,25 3\n4 0,5 6\n",
           "sep=;\n1.234,5;-2,25;3\n4;0,5;6\n",
           "1\u202f234,5;\u22122,25;3\n4;0,5;6\n",
           "1'234.5;-2.25;3\n4;0.5;6\n",
           "\"1,234.5\",-2.25,3\n4,0.5,6\n",
           "\"1234,5\",\"-2,25\",\"3\"\n\"4\",\"0,5\",\"6\"\n",
           "\ufeffScores of run 7\n\na,b,c\n1234.5,-2.25,3\n,,\n4,0.5,6\n,,\n",
           "Scores, as measured;;\nfirst one;x2;x3\n1234,5;-2,25;3\n\n4;0,5;6\n",
           "# a b c\n1.2345e+03 -2.25e+00 +3\n4 .5 6.\n",
           "[[1234.5, -2.25, 3], [4, 0.5, 6]]",
           "[[ 1234.5 -2.25 3. ]\n [ 4. 0.5\n   6. ]]\n",
           "{{1234.5, -2.25, 3,},\n {4, 0.5, 6,},};\n",
           "[1234.5, -2.25, 3]\n[4, 0.5, 6]\n",
       })
    for (const Shape& shape : {Shape{2, 3}, {kRows, 3}, {kRows, kColumns}, {1, kRows, kColumns}}) {
      Tensor table = read(text, shape);
      EXPECT_EQ(table.dims().back(), 3) << text;
      EXPECT_EQ(table.toDoubles(), (std::vector{1234.5, -2.25, 3., 4., 0.5, 6.})) << text;
    }
}

TEST(Table, AListFillsAnyShapeInOrder) {
  for (std::string_view text : {"1 2 3 4 5 6", "1,2,3,4,5,6,", "1\n2\n\n3\n4\n5\n6\n",
                                "{1, 2, 3, 4,\n 5, 6}", "1,2,3,\n4,5,6,\n", "1.0 2e0 3 4 5 6"})
    EXPECT_EQ(read(text, {1, 2, 3}, DType::I8).toIntegers(), (Dims{1, 2, 3, 4, 5, 6})) << text;
  EXPECT_EQ(read("1, 2, 3, 4,\n5, 6", {1, 6}).toDoubles(), (std::vector{1., 2., 3., 4., 5., 6.}));
  EXPECT_EQ(read("\xff\xfe\x37\0\n\0\x38\0"sv, {kRows}).toDoubles(), (std::vector{7., 8.}));
}

TEST(Table, ThousandsAreReadWhereTheyCanBeNothingElse) {
  EXPECT_EQ(read("\"1,234\",5", {2}, DType::I32).toIntegers(), (Dims{1234, 5}));
  EXPECT_EQ(read("\"1,234\",5.5", {2}).toDoubles(), (std::vector{1234., 5.5}));
  EXPECT_EQ(read("1.125,5", {2}).toDoubles(), (std::vector{1.125, 5.}));
  EXPECT_THAT(refusal("\"1,234\",5", {2}), HasSubstr("'1,234', on line 1, is ambiguous"));
  EXPECT_THAT(refusal("1.234;5", {2}), HasSubstr("may be 1.234 or 1234"));
}

TEST(Table, WhatWouldBeMisreadIsRefusedWithItsCause) {
  struct Case {
    std::string_view text;
    Shape shape;
    const char* cause;
  };
  for (const auto& [text, shape, cause] : std::vector<Case>{
           {"1,5;2,5\n", {4}, "it has 2 numbers"},
           {"1,5\n2,5\n", {2}, "it has 4 numbers, as [2, 2]"},
           {"1,5\n2,5\n", {kRows}, "make the shape [2, 2]"},
           {"1,2\n3,4\n5,6\n", {2, 3}, "make the shape [3, 2]"},
           {"1,2\n3,4\n5,6\n", {kRows, 3}, "make the shape [3, 2]"},
           {"[[1,2],[3,4],[5,6]]", {1, 2, 3}, "make the shape"},
           {"1,2,3,4\n5,6\n", {2, 3}, "line 2 is shorter"},
           {"1,2\n3,4,5,6\n", {6}, "line 2 has 4 cells"},
           {"a,b\n", {kRows, 2}, "a heading but no numbers"},
           {"x\n\"\"\n1.5\n", {kRows}, "cell 1 on line 2 is empty"},
           {"a,b,c\n1,2,\n4,5,\n", {kRows, kColumns}, "cell 3 on line 2 is empty"},
           {"<0.1\n2\n", {kRows}, "'<0.1', on line 1"},
           {"?\n2\n", {kRows}, "'?', on line 1"},
           {"1,,2\n", {2}, "cell 2 on line 1 is empty"},
           {"1\t\t2\n", {2}, "cell 2 on line 1 is empty"},
           {"1;2;3\n4;5;\n", {5}, "cell 3 on line 2 is empty"},
           {"[1,,2]", {2}, "cell 2 on line 1 is empty"},
           {"1,2,\n", {kRows}, "line 1 ends in a separator"},
           {"1\n\n3\n", {kRows}, "line 2 is empty"},
           {"N/A\n2\n3\n", {kRows}, "'N/A', on line 1"},
           {"x,2\n3,4\n", {kRows, 2}, "'x', on line 1"},
           {"0,1\n0.5,1.5\n", {kRows, 2}, "may be a header"},
           {",a,b\n0,1.5,2.5\n", {kRows, kColumns}, "an index of rows"},
           {"1,5;2.5\n", {2}, "on line 1, is not a value"},
           {"1e60\n", {1}, "is not a value of float32"},
           {"[[1,2],[3]]", {3}, "differ in length or depth"},
           {"[[1,2],3]", {3}, "differ in length or depth"},
           {"[1,2]]", {2}, "differ in length or depth"},
           {"[1,2", {2}, "differ in length or depth"},
       })
    EXPECT_THAT(refusal(text, shape), HasSubstr(cause)) << text;
  for (const char* text : {"1.5", "256", "-1"})
    EXPECT_THAT(refusal(text, {1}, DType::U8), HasSubstr("is not a value of uint8"));
}

} // namespace
} // namespace wherry
