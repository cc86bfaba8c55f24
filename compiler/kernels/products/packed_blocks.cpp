#include "compiler/kernels/products/packed_blocks.h"

#include "base/error.h"

#include <bit>
#include <cstring>
#include <numeric>

namespace wherry {

using enum DType;
using graph::RoundedBlock;

namespace {

constexpr int kWordBits = 32, kGroup = 4, kTableBits = 4;
constexpr int64_t kEveryByte = 0x01010101;

/// `values` plus `added`, in the narrowest type that holds them all exactly.
Tensor narrowest(const Tensor& values, int added) {
  for (DType type : {U8, I8, F16, BF16, F32}) {
    if (type == values.type() && added == 0)
      return values;
    Tensor result(type, values.dims());
    auto holds = [&](int64_t at) {
      result.setDouble(at, values.getDouble(at) + added);
      return type == F32 || result.getDouble(at) == values.getDouble(at) + added;
    };
    if (llvm::all_of(llvm::seq(values.count()), holds))
      return result;
  }
  llvm_unreachable("float32 takes anything");
}

Vector product(Vector a, Vector b) { return a && b ? a * b : a ? a : b; }

} // namespace

Index DepthStep::operator/(int64_t divisor) const {
  if (period % divisor == 0)
    return round * (period / divisor) + offset / divisor;
  return divisor % period == 0 ? (round + offset / period) / (divisor / period) : index() / divisor;
}

Index DepthStep::operator%(int64_t divisor) const {
  return period % divisor == 0 ? offset % divisor : index() % divisor;
}

// ---- Packing

PackedBlocks::PackedBlocks(Emitter& k, const graph::BlockMatrix& matrix, int stripWidth,
                           function_ref<Load(Tensor)> keep)
    : k_(k), width_(stripWidth), depth_(matrix.depth()),
      run_(matrix.block >= depth_ ? RoundedBlock::kSteps
                                  : std::gcd(matrix.block, RoundedBlock::kSteps)),
      type_(matrix.codes.type()) {
  int low = 0;
  if (isFloat(type_)) {
    planes_.push_back(packArray(matrix.codes, 1, keep));
  } else {
    std::array<uint8_t, 256> stored{};
    low = chooseForm(matrix.codes, stored);
    packPlanes(matrix.codes, stored, keep);
  }
  scales_ = packParameter(matrix.scales, matrix.block, 0, keep);
  zeros_ = packParameter(matrix.zeros, matrix.block, -low, keep);
  mins_ = packParameter(matrix.mins, matrix.block, 0, keep);
  superScales_ = packParameter(matrix.superScales, matrix.superBlock, 0, keep);
  superMins_ = packParameter(matrix.superMins, matrix.superBlock, 0, keep);
}

int PackedBlocks::chooseForm(const Tensor& codes, std::array<uint8_t, 256>& stored) {
  std::array<bool, 256> seen{};
  for (std::byte code : codes.bytes())
    seen[uint8_t(code)] = true;
  int least = isSignedInteger(type_) ? -128 : 0;
  Dims used;
  for (int code = least; code < least + 256; ++code)
    if (seen[uint8_t(code)])
      used.push_back(code);
  bits_ = std::max<int>(std::bit_width(uint64_t(used.back() - used.front())), 1);
  bits_ += bits_ == 7;
  // Layers of one type should come out alike, so that they share a kernel.
  int64_t usual = least < 0 && used.front() < 0 ? -(1 << (bits_ - 1)) : 0;
  int64_t low = usual <= used.front() && used.back() < usual + (1 << bits_) ? usual : used.front();
  bool tabled =
      bits_ > kTableBits && used.size() <= 1 << kTableBits && codes.count() >= 16 << kTableBits;
  for (auto [number, code] : llvm::enumerate(used)) {
    stored[uint8_t(code)] = tabled ? number : code - low;
    if (tabled)
      table_.push_back(code - low);
  }
  if (tabled) {
    table_.resize(1 << kTableBits);
    bits_ = kTableBits;
  }
  return static_cast<int>(low);
}

void PackedBlocks::packPlanes(const Tensor& codes, const std::array<uint8_t, 256>& stored,
                              function_ref<Load(Tensor)> keep) {
  int64_t rows = codes.dims()[0], padded = roundUp(depth_, RoundedBlock::kSteps);
  std::vector<uint32_t> groups(padded / kGroup);
  for (int bits = 8, below = 0; bits > 0; bits /= 2) {
    if (!(bits_ & bits))
      continue;
    int perWord = 8 / bits;
    Tensor words(U32, {rows, padded * bits / kWordBits});
    uint32_t* to = words.data<uint32_t>();
    uint32_t mask = ((1 << bits) - 1) * kEveryByte;
    for (int64_t row = 0; row < rows; ++row) {
      std::transform(
          codes.data<uint8_t>() + row * depth_, codes.data<uint8_t>() + (row + 1) * depth_,
          reinterpret_cast<uint8_t*>(groups.data()), [&](uint8_t code) { return stored[code]; });
      for (const uint32_t* from = groups.data(); from != groups.data() + groups.size(); ++to)
        for (int part = 0; part < perWord; ++part)
          *to |= (*from++ >> below & mask) << part * bits;
    }
    planes_.push_back(packArray(words, kWordBits / bits, keep));
    below += bits;
  }
}

PackedBlocks::Array PackedBlocks::packArray(const Tensor& values, int64_t steps,
                                            function_ref<Load(Tensor)> keep) const {
  int64_t rows = values.dims()[0], given = values.dims()[1];
  // Kernels on bytes read whole RoundedBlocks.
  int64_t items =
      bits_ == 0 || given == 1 ? given : ceilDiv(roundUp(depth_, RoundedBlock::kSteps), steps);
  Tensor packed(values.type(), {ceilDiv(rows, int64_t{width_}), items, width_});
  auto interleave = [&]<typename T>(T) {
    for (int64_t row = 0; row < rows; ++row) {
      T* to = packed.data<T>() + row / width_ * items * width_ + row % width_;
      for (int64_t at = 0; at < given; ++at)
        to[at * width_] = values.data<T>()[row * given + at];
    }
  };
  switch (byteWidth(values.type())) {
  case 1: interleave(uint8_t{}); break;
  case 2: interleave(uint16_t{}); break;
  default: interleave(uint32_t{});
  }
  return {keep(std::move(packed)), steps, items};
}

PackedBlocks::Parameter PackedBlocks::packParameter(const Tensor& values, int64_t steps, int added,
                                                    function_ref<Load(Tensor)> keep) const {
  double first = values.getDouble(0);
  if (llvm::all_of(llvm::seq(values.count()),
                   [&](int64_t at) { return at == 0 || values.getDouble(at) == first; }))
    return {{}, first + added};
  return {packArray(narrowest(values, added), steps, keep)};
}

// ---- Reading

std::string PackedBlocks::text() const {
  return bits_ == 0 ? std::string(nameOf(type_))
                    : format("{}{}", table_.empty() ? "int" : "table", bits_);
}

int64_t PackedBlocks::period() const { return bits_ == 0 ? kGroup : planes_.back().steps; }

Vector PackedBlocks::load(const Array& array, const Columns& columns, const DepthStep& step) const {
  Index item = array.items == 1 ? 0 : step / array.steps;
  return array.load((columns.strip * array.items + item) * width_ + columns.first, columns.lanes);
}

Vector PackedBlocks::load(const Parameter& parameter, const Columns& columns, const DepthStep& step,
                          double neutral) const {
  if (!parameter.load)
    return parameter.shared == neutral ? Vector()
                                       : Vector::constant(k_, F32, columns.lanes, parameter.shared);
  Vector value = load(parameter, columns, step);
  return (isFloat(value.type()) ? value : value.convert(I32)).convert(F32);
}

Vector PackedBlocks::shiftedDown(Vector words, Index bits) const {
  if (bits.known())
    return bits.is(0) ? words : words >> static_cast<int>(bits.constant());
  return words >> Vector::of(k_, words.type(), bits).broadcast(words.lanes());
}

Vector PackedBlocks::group(const Columns& columns, const DepthStep& step) const {
  Vector all;
  int below = 0;
  for (const Array& plane : planes_) {
    int bits = kWordBits / plane.steps;
    Vector words = load(plane, columns, step);
    Index from = step % plane.steps / kGroup * bits;
    // One shift takes the bits to their place, where it is known which way.
    if (from.known() && from.constant() < below)
      words = words << static_cast<int>(below - from.constant());
    else
      words = from.known() ? shiftedDown(words, from - below) : shiftedDown(words, from) << below;
    if (bits < 8)
      words = words & words.likeInteger((((1 << bits) - 1) << below) * kEveryByte);
    all = all ? all | words : words;
    below += bits;
  }
  return all;
}

Vector PackedBlocks::throughTable(Vector numbers) const {
  auto quarter = [&](int first) {
    int64_t word = 0;
    for (int at = 0; at < kGroup; ++at)
      word |= table_[first + at] << 8 * at;
    return numbers.likeInteger(word);
  };
  auto below = [&](int limit) { return numbers < numbers.like(limit); };
  Vector low = select(below(4), quarter(0), quarter(4)),
         high = select(below(12), quarter(8), quarter(12));
  return (select(below(8), low, high) >> ((numbers & numbers.like(3)) << 3)) & numbers.like(255);
}

Vector PackedBlocks::codesOfGroup(const Columns& columns, const DepthStep& step) const {
  Vector numbers = group(columns, step), codes = numbers.like(0);
  if (table_.empty())
    return numbers;
  for (int first = 0; first < kWordBits; first += 8)
    codes = codes | (throughTable((numbers >> first) & numbers.like(255)) << first);
  return codes;
}

std::pair<Vector, double> PackedBlocks::code(const Columns& columns, const DepthStep& step) const {
  if (bits_ == 0)
    return {load(planes_[0], columns, step), 1};
  bool alone = planes_.size() == 1;
  Vector words = alone ? load(planes_[0], columns, step) : group(columns, step);
  Index position = step % kGroup * 8 + (alone ? step % period() / kGroup * bits_ : 0);
  // One shift serves half a word, and keeps the sign bit out of the conversion.
  int left = position.known() && table_.empty() ? position.constant() % (kWordBits / 2) : 0;
  Vector field = shiftedDown(words, position - left) & words.like(((1 << bits_) - 1) << left);
  return {(table_.empty() ? field : throughTable(field)).bitcast(I32).convert(F32), 1 << left};
}

PackedBlocks::Grid PackedBlocks::gridOf(const Columns& columns, const DepthStep& step,
                                        int centre) const {
  Grid grid;
  grid.scale = load(scales_, columns, step, 1);
  grid.scale = product(grid.scale, load(superScales_, columns, step, 1));
  if (!grid.scale)
    grid.scale = Vector::constant(k_, F32, columns.lanes, 1);
  grid.zero = load(zeros_, columns, step, centre);
  if (grid.zero && centre != 0)
    grid.zero = grid.zero - centre;
  grid.min = load(mins_, columns, step, 0);
  if (grid.min)
    grid.min = product(grid.min, load(superMins_, columns, step, 1));
  return grid;
}

std::optional<double> PackedBlocks::sharedZero() const {
  return zeros_.load || mins_.load || mins_.shared != 0 ? std::nullopt
                                                        : std::optional(zeros_.shared);
}

Vector PackedBlocks::Grid::apply(Vector code, double gain) const {
  Vector steps = zero ? fma(code, 1 / gain, -zero) : code * (1 / gain);
  return min ? fma(steps, scale, -min) : steps * scale;
}

Vector PackedBlocks::Grid::offset() const {
  if (!zero)
    return min ? -min : scale.like(0);
  return -(min ? fma(zero, scale, min) : zero * scale);
}

Vector PackedBlocks::element(const Columns& columns, const DepthStep& step) const {
  auto [value, gain] = code(columns, step);
  return gridOf(columns, step).apply(value, gain);
}

} // namespace wherry
