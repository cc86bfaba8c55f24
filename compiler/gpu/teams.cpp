// A fold among the invocations of a group. The members of a subgroup exchange registers, which
// needs no barrier. Without subgroups it is a tree in shared memory.
#include "compiler/gpu/kernel.h"

namespace wherry::gpu {
namespace {

using Combine = function_ref<Vectors(const Vectors&, const Vectors&)>;

Vectors loadAll(Kernel& k, const std::vector<int>& arrays, Index at) {
  Vectors values;
  for (int array : arrays)
    values.push_back(k.loadShared(array, at));
  return values;
}

void storeAll(Kernel& k, const std::vector<int>& arrays, const Vectors& values) {
  for (auto [array, value] : llvm::zip_equal(arrays, values))
    k.storeShared(array, k.local(), value);
}

/// Both of a pair combine in one order, so that they agree even on a zero's sign.
Vectors foldInSubgroup(Kernel& k, Vectors values, int64_t members, Combine combine) {
  for (int64_t distance = 1; distance < members; distance *= 2) {
    Condition isLower = k.local() % (2 * distance) < distance;
    Vectors lower, upper;
    for (Vector own : values) {
      Vector other(k, k.intrinsic(Op::Exchange, own.value().getType(), own.value(), distance),
                   own.type());
      lower.push_back(select(isLower, own, other));
      upper.push_back(select(isLower, other, own));
    }
    values = combine(lower, upper);
  }
  return values;
}

} // namespace

/// A fold ends with a barrier, so the next can use the same arrays.
std::vector<int> Kernel::arraysFor(const Vectors& values) {
  std::vector<int> arrays;
  for (Vector value : values) {
    auto found = llvm::find_if(folding_, [&](int array) {
      return sharedLike_[array].type() == value.type() &&
             sharedLike_[array].lanes() == value.lanes() && !llvm::is_contained(arrays, array);
    });
    arrays.push_back(
        found != folding_.end() ? *found : folding_.emplace_back(shared(value, shader_.groupSize)));
  }
  return arrays;
}

Vectors Kernel::foldTeam(Vectors values, int64_t members, Combine combine) {
  if (members == 1)
    return values;
  // Exchanging 64 bits is a feature of its own.
  bool exchanges = gpu_.subgroup > 1 && shader_.groupSize % gpu_.subgroup == 0 &&
                   llvm::all_of(values, [](Vector x) { return byteWidth(x.type()) <= 4; });
  if (exchanges) {
    // After each level, runs of `agreed` invocations hold the same values.
    for (int64_t agreed = 1; agreed < members; agreed *= gpu_.subgroup) {
      int64_t runs = std::min(gpu_.subgroup, members / agreed);
      if (agreed > 1) {
        std::vector<int> arrays = arraysFor(values);
        storeAll(*this, arrays, values);
        barrier();
        Index first = local() - local() % (agreed * runs);
        values = loadAll(*this, arrays, first + local() % runs * agreed);
        barrier();
      }
      values = foldInSubgroup(*this, values, runs, combine);
    }
    return values;
  }
  std::vector<int> arrays = arraysFor(values);
  Index member = local() % members;
  storeAll(*this, arrays, values);
  barrier();
  for (int64_t half = members / 2; half > 0; half /= 2) {
    when(member < half, [&] {
      Vectors own = loadAll(*this, arrays, local());
      storeAll(*this, arrays, combine(own, loadAll(*this, arrays, local() + half)));
    });
    barrier();
  }
  values = loadAll(*this, arrays, local() - member);
  barrier();
  return values;
}

} // namespace wherry::gpu
