#include "compiler/import/common/orders.h"

namespace wherry::graph {
namespace {

/// The order that sorts the rows of a matrix: stable sorts by each column, from the last.
Expr lexicalOrder(const Expr& rows) {
  Builder& g = rows.g();
  Size count = rows.size(0), columns = rows.size(1);
  if (columns == 1)
    return rows.flat().top(0, count, /*largest=*/false);
  Values sorted = g.loop(columns, {g.iota(count)}, [&](const Size& round, const Values& carried) {
    Expr order(g, carried[0]), keys = rows.at(1, columns - 1 - round).take(order, 0);
    return Round{{order.take(keys.top(0, count, /*largest=*/false), 0)}};
  });
  return {g, sorted[0]};
}

Expr inverseOf(const Expr& order) {
  return order.filled(order.shape(), 0).scatter(order, iota(order.g(), order.count()), 0);
}

} // namespace

DistinctRows distinctRows(const Expr& rows, bool ascending) {
  Expr at = iota(rows.g(), rows.size(0));
  Expr order = lexicalOrder(rows), sorted = rows.take(order, 0);
  Expr before = sorted.take(max(at - 1, 0), 0);
  Expr same = equal(sorted, before) | (isNan(sorted) & isNan(before));
  Expr opens = equal(at, 0) | ~same.reduce(Fn::Min, {1}).flat();

  Expr firsts = order.take(positionsOf(opens), 0);
  Expr groups = (opens.to(DType::I64).accumulate(Fn::Add, 0) - 1).take(inverseOf(order), 0);
  if (!ascending) {
    Expr appearance = firsts.top(0, firsts.count(), /*largest=*/false);
    firsts = firsts.take(appearance, 0);
    groups = inverseOf(appearance).take(groups, 0);
  }
  return {firsts, groups};
}

Expr reversedUpTo(const Expr& x, const Expr& lengths, int64_t time, int64_t batch) {
  Expr ends = lengths.to(DType::I64).along(batch, x.rank());
  x.g().require((ends >= 0) & (ends <= x.size(time)), "a length is out of range");
  Expr at = iota(x.g(), x.size(time)).along(time, x.rank());
  return x.gather(select(at < ends, ends - 1 - at, at), time);
}

} // namespace wherry::graph
