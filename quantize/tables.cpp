// Tables of embeddings. Rows are taken first and unpacked afterwards, as a runtime would otherwise
// unpack the whole table in each run.
#include "base/block_rounding.h"
#include "quantize/job.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

using enum LayerForm;

constexpr int64_t kHalfBlock = kNibbleBlock / 2;

/// How many weights share a scale.
int64_t blockOf(const Tensor& table, LayerForm form) {
  return form == Weights4 ? kNibbleBlock : form == Weights8 ? table.dims()[1] : table.count();
}

double stepsOf(LayerForm form) {
  return form == Weights4 ? 8 : form == Int16 ? INT16_MAX : INT8_MAX;
}

std::vector<double> scalesOf(const Tensor& table, LayerForm form) {
  int64_t block = blockOf(table, form);
  std::vector<double> scales;
  for (int64_t first = 0; first < table.count(); first += block) {
    float largest = 1e-18;
    for (float x : std::span(table.data<float>() + first, block))
      largest = std::max(largest, std::abs(x));
    scales.push_back(largest / stepsOf(form));
  }
  return scales;
}

/// float16 if it holds these well, since the scales of short rows are much of a table.
DType scaleTypeOf(const std::vector<double>& scales) {
  constexpr double kLeast = 0x1p-14, kMost = 0x1p14;
  double largest = std::ranges::max(scales);
  return largest >= kLeast && largest <= kMost ? DType::F16 : DType::F32;
}

Tensor codesOf(const Tensor& table, const Tensor& scales, LayerForm form) {
  Tensor codes(form == Int16 ? DType::I16 : DType::I8, table.dims());
  int64_t block = blockOf(table, form);
  float most = stepsOf(form);
  for (int64_t first = 0; first < table.count(); first += block) {
    float scale = scales.getDouble(first / block);
    for (int64_t at = first; at < first + block && scale > 0; ++at) {
      long code = std::lrint(std::clamp(table.data<float>()[at] / scale, -most, most));
      if (form == Int16)
        codes.data<int16_t>()[at] = code;
      else
        codes.data<int8_t>()[at] = code;
    }
  }
  return codes;
}

class TableWriter {
public:
  TableWriter(Draft& draft, const Node& gather)
      : draft_(draft), gather_(gather), name_(gather.input(0)) {}

  void whole(const Tensor& table, LayerForm form) {
    Tensor scale = Tensor::fromDoubles(DType::F32, {}, scalesOf(table, form));
    std::string rows = takeCodes(codesOf(table, scale, form));
    draft_.addNode("DequantizeLinear", {rows, draft_.addConstant(name_ + "/scale", scale)},
                   gather_.output(0));
  }

  void byRows(const Tensor& table) {
    std::vector<double> exact = scalesOf(table, Weights8);
    Tensor scales = Tensor::fromDoubles(scaleTypeOf(exact), {table.dims()[0], 1}, exact);
    std::string rows = asFloats(takeCodes(codesOf(table, scales, Weights8)));
    draft_.addNode("Mul", {rows, takeScales(scales)}, gather_.output(0));
  }

  /// Gather takes no int4, so a byte holds a code of each half of a block.
  void inNibbles(const Tensor& table, int rank) {
    int64_t rows = table.dims()[0], width = table.dims()[1], blocks = width / kNibbleBlock;
    RoundedMatrix rounded = roundInBlocks(
        table,
        {.bits = 4, .block = kNibbleBlock, .scaleType = scaleTypeOf(scalesOf(table, Weights4))});
    Tensor packed(DType::U8, {rows, blocks, kHalfBlock});
    for (int64_t at = 0; at < packed.count(); ++at) {
      const uint8_t* code =
          rounded.codes.data<uint8_t>() + at / kHalfBlock * kNibbleBlock + at % kHalfBlock;
      packed.data<uint8_t>()[at] = code[0] | code[kHalfBlock] << 4;
    }
    auto with = [&](const char* op, const std::string& x, double constant) {
      return draft_.compute(op, {x, draft_.addScalar("number", constant)}, "rows");
    };
    std::string bytes = asFloats(takeCodes(packed));
    std::string high = draft_.compute("Floor", {with("Mul", bytes, 1.0 / 16)}, "rows");
    std::string low = draft_.compute("Sub", {bytes, with("Mul", high, 16)}, "rows");
    std::string codes = draft_.compute("Concat", {low, high}, "rows");
    setAttribute(draft_.lastNode(), "axis", -1);
    std::string values = draft_.compute(
        "Mul", {with("Sub", codes, 8), takeScales(rounded.scales.reshaped({rows, blocks, 1}))},
        "rows");
    Dims shape(rank, 0);
    shape.push_back(width);
    Tensor sizes = Tensor::fromIntegers(DType::I64, {rank + 1}, shape);
    draft_.addNode("Reshape", {values, draft_.addConstant("shape", sizes)}, gather_.output(0));
  }

private:
  std::string take(const std::string& name, const Tensor& table) {
    return draft_.compute("Gather", {draft_.addConstant(name, table), gather_.input(1)}, "rows");
  }

  std::string takeCodes(const Tensor& codes) {
    std::string rows = take(format("{}/{}", name_, nameOf(codes.type())), codes);
    draft_.lastNode().set_name(gather_.name());
    return rows;
  }

  std::string takeScales(const Tensor& scales) {
    std::string rows = take(name_ + "/scale", scales);
    return scales.type() == DType::F32 ? rows : asFloats(rows);
  }

  std::string asFloats(const std::string& x) {
    std::string floats = draft_.compute("Cast", {x}, "rows");
    setAttribute(draft_.lastNode(), "to", onnx::TensorProto::FLOAT);
    return floats;
  }

  Draft& draft_;
  const Node& gather_;
  std::string name_;
};

} // namespace

std::pair<double, int64_t> measureTable(const Tensor& table, LayerForm form) {
  if (form == Float)
    return {0, table.bytes().size()};
  std::vector<double> scales = scalesOf(table, form);
  double noise = 0;
  for (double scale : scales)
    noise += scale * scale / 12 / scales.size();
  int64_t bits = form == Weights4 ? 4 : form == Int16 ? 16 : 8;
  return {noise, table.count() * bits / 8 + std::ssize(scales) * byteWidth(scaleTypeOf(scales))};
}

void writeTable(Draft& draft, const Node& gather, const Tensor& table, LayerForm form, int rank) {
  TableWriter writer(draft, gather);
  if (form == Weights4)
    writer.inNibbles(table, rank);
  else if (form == Weights8)
    writer.byRows(table);
  else
    writer.whole(table, form);
}

} // namespace wherry::quantize
