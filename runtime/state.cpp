#include "runtime/state.h"

namespace wherry::runtime {
namespace {

/// Copies `outer` times `inner` pieces, and changes which of the two is the outer.
void transpose(char* to, const char* from, size_t outer, size_t inner, size_t pieceBytes) {
  if (outer == 1 || inner == 1) {
    __builtin_memcpy(to, from, outer * inner * pieceBytes);
    return;
  }
  for (size_t i = 0; i < outer; ++i)
    for (size_t j = 0; j < inner; ++j, from += pieceBytes)
      __builtin_memcpy(to + (j * outer + i) * pieceBytes, from, pieceBytes);
}

} // namespace

const wherry_manifest_state* replacedBesideGrowth(const wherry_manifest& manifest) {
  bool grows = false;
  const wherry_manifest_state* replaced = nullptr;
  for (size_t index = 0; index < manifest.state_count; ++index) {
    const wherry_manifest_state& use = statesOf(manifest)[index];
    grows |= use.input >= 0 && use.output >= 0 && use.axis >= 0;
    replaced = use.output >= 0 && use.axis < 0 ? &use : replaced;
  }
  return grows ? replaced : nullptr;
}

void State::open(const wherry_manifest_state& use, const wherry_manifest& manifest,
                 size_t elementBytes) {
  if (!firstDims_ && use.input >= 0)
    firstDims_ = use.first_dims;
  if (elementBytes_)
    return;
  rank_ = use.tensor.rank;
  elementBytes_ = elementBytes;
  axis_ = use.axis;
  byRows_ = use.flags & WHERRY_STATE_BY_ROWS;
  firstBytes_ = use.first_bytes;
  first_ = reinterpret_cast<const char*>(&manifest) + (firstBytes_ ? use.first : 0);
}

void State::close(StateMemory& memory) {
  Block* const blocks[] = {&held_, &next_, &copyOfLent_};
  for (Block* block : blocks) {
    if (block->data)
      memory.release(*block);
    *block = {};
  }
  set_ = false;
}

State::Rows State::rowsOf(const int64_t* dims) const {
  Rows rows = {1, 1, elementBytes_, elementBytes_};
  bool impossible = false, empty = false;
  for (int32_t axis = 0; axis < static_cast<int32_t>(rank_); ++axis) {
    if (dims[axis] < 0)
      return {0, 0, 0, SIZE_MAX};
    auto size = static_cast<size_t>(dims[axis]);
    (axis < axis_ ? rows.outer : axis == axis_ ? rows.rows : rows.rowBytes) *= size;
    empty |= dims[axis] == 0;
    impossible |= dims[axis] > PTRDIFF_MAX || __builtin_mul_overflow(rows.bytes, size, &rows.bytes);
  }
  return empty ? Rows{} : impossible ? Rows{0, 0, 0, SIZE_MAX} : rows;
}

bool State::reserve(StateMemory& memory, Block& block, size_t bytes, size_t kept) {
  if (block.data && bytes <= block.capacity)
    return true;
  size_t doubled = block.capacity <= PTRDIFF_MAX / 2 ? 2 * block.capacity : 0;
  Block larger = {nullptr, bytes > doubled ? bytes : doubled ? doubled : 1, nullptr};
  if (!memory.allocate(larger))
    return false;
  bool fetched = !kept || memory.transfer(block, kept, /*toDevice=*/false);
  if (kept && fetched)
    __builtin_memcpy(larger.data, block.data, kept);
  if (!fetched || (kept && !memory.transfer(larger, kept, /*toDevice=*/true))) {
    memory.release(larger);
    return false;
  }
  if (block.data)
    memory.release(block);
  block = larger;
  return true;
}

/// Without `dense`, it writes the first value.
bool State::write(StateMemory& memory, const Block& block, const void* dense,
                  const int64_t* dims) const {
  Rows rows = rowsOf(dims);
  if (rows.bytes == 0)
    return true;
  if (!dense && rows.bytes == firstBytes_)
    dense = first_;
  if (!dense)
    __builtin_memset(block.data, 0, rows.bytes);
  else if (byRows_)
    transpose(block.data, static_cast<const char*>(dense), rows.outer, rows.rows, rows.rowBytes);
  else
    __builtin_memcpy(block.data, dense, rows.bytes);
  return memory.transfer(block, rows.bytes, /*toDevice=*/true);
}

/// Makes `next_` the value.
void State::advance(const int64_t* dims) {
  Block old = held_;
  held_ = next_;
  next_ = old;
  for (size_t axis = 0; axis < rank_; ++axis)
    dims_[axis] = dims[axis];
  set_ = true;
}

void State::shape(int64_t* dims) const {
  for (size_t axis = 0; axis < rank_; ++axis)
    dims[axis] = set_ ? dims_[axis] : firstDims_ && firstDims_[axis] >= 0 ? firstDims_[axis] : -1;
}

uint64_t State::length() const {
  return set_ ? dims_[axis_] : firstDims_ && firstDims_[axis_] > 0 ? firstDims_[axis_] : 0;
}

bool State::restore(StateMemory& memory, const void* data, const int64_t* dims) {
  if (!reserve(memory, next_, rowsOf(dims).bytes) || !write(memory, next_, data, dims))
    return false;
  advance(dims);
  return true;
}

bool State::save(StateMemory& memory, void* data) {
  shape(dims_);
  Rows rows = rowsOf(dims_);
  if (rows.bytes == 0)
    return true;
  if (!set_ && !(reserve(memory, held_, rows.bytes) && write(memory, held_, nullptr, dims_)))
    return false;
  if (!memory.transfer(held_, rows.bytes, /*toDevice=*/false))
    return false;
  if (byRows_)
    transpose(static_cast<char*>(data), held_.data, rows.rows, rows.outer, rows.rowBytes);
  else
    __builtin_memcpy(data, held_.data, rows.bytes);
  return true;
}

bool State::rewind(StateMemory& memory, int64_t length) {
  if (!set_)
    return true;
  Rows rows = rowsOf(dims_);
  if (!byRows_ && rows.outer > 1) {
    size_t kept = static_cast<size_t>(length) * rows.rowBytes;
    if (!reserve(memory, next_, rows.outer * kept) ||
        !memory.transfer(held_, rows.bytes, /*toDevice=*/false))
      return false;
    for (size_t run = 0; run < rows.outer; ++run)
      __builtin_memcpy(next_.data + run * kept, held_.data + run * rows.rows * rows.rowBytes, kept);
    if (kept && !memory.transfer(next_, rows.outer * kept, /*toDevice=*/true))
      return false;
    advance(dims_);
  }
  dims_[axis_] = length;
  return true;
}

void State::shapeInput(const wherry_manifest_state& use, const int64_t* inputDims,
                       int64_t* dims) const {
  for (size_t axis = 0; axis < rank_; ++axis) {
    int32_t first = use.first_dims[axis];
    dims[axis] = set_ ? dims_[axis] : first >= 0 ? first : inputDims[-1 - first];
  }
}

bool State::prepare(StateMemory& memory, const wherry_manifest_state& use, const int64_t* inputDims,
                    const int64_t* outputDims, const void* lent) {
  inputDims_ = inputDims;
  outputDims_ = outputDims;
  lent_ = lent;
  input_ = output_ = read_ = nullptr;
  bool inPlace = use.flags & WHERRY_STATE_IN_PLACE;
  size_t outputBytes = outputDims ? rowsOf(outputDims).bytes : SIZE_MAX;
  if (lent && !inPlace && !byRows_ && memory.isCallers()) {
    input_ = const_cast<void*>(lent);
  } else if (inputDims) {
    size_t inputBytes = rowsOf(inputDims).bytes;
    read_ = !lent ? &held_ : inPlace ? &next_ : &copyOfLent_;
    if (!reserve(memory, *read_, inPlace && outputBytes > inputBytes ? outputBytes : inputBytes,
                 !lent && set_ ? inputBytes : 0))
      return false;
    input_ = read_->data;
  }
  if (inPlace || outputBytes == SIZE_MAX) {
    output_ = inPlace ? input_ : nullptr;
    return true;
  }
  bool reserved = reserve(memory, next_, outputBytes);
  output_ = next_.data;
  return reserved;
}

bool State::fill(StateMemory& memory) {
  return !read_ || (set_ && !lent_) || write(memory, *read_, lent_, inputDims_);
}

bool State::collect(StateMemory& memory, const void* output) {
  if (output_ && output == output_)
    return true;
  size_t bytes = rowsOf(outputDims_).bytes;
  if (!reserve(memory, next_, bytes))
    return false;
  if (bytes == 0)
    return true;
  __builtin_memcpy(next_.data, output, bytes);
  return memory.transfer(next_, bytes, /*toDevice=*/true);
}

void State::commit() {
  if (!output_ || output_ != held_.data)
    return advance(outputDims_);
  for (size_t axis = 0; axis < rank_; ++axis)
    dims_[axis] = outputDims_[axis];
  set_ = true;
}

} // namespace wherry::runtime
