// The operators that end a detector. Their results have a fixed size, with zeros after the last
// box.
#include "compiler/import/common/suppression.h"
#include "compiler/import/tflite/operators.h"
#include "compiler/import/tflite/settings.h"

namespace wherry::tflite_import {
namespace {

/// `boxes` is [4, count].
Expr survivors(const Expr& boxes, const Expr& scores, const Expr& eligible, const Expr& overlap,
               const Size& most) {
  auto boxesAt = [&](const Expr& numbers) { return boxes.take(numbers, 1); };
  return graph::survivors(boxesAt, scores, eligible, overlap, most);
}

/// From offsets against anchors to the rows top, left, bottom and right.
Expr decodeBoxes(const Node& node, const Settings& settings) {
  Size count = node.ranked(0, 3).size(1);
  node.g.requireAtLeast(node.input(0).size(2), 4, "a box needs four numbers");
  node.shaped(0, {1, count, node.input(0).size(2)});
  node.shaped(2, {count, 4});
  Expr codes = node.real(0).squeeze(0).moveAxis(0, 1), anchors = node.real(2).moveAxis(0, 1);
  Exprs low, high;
  for (int axis : {0, 1}) {
    Expr size = anchors.at(0, axis + 2);
    Expr centre = codes.at(0, axis) / settings.number(axis == 0 ? "y_scale" : "x_scale") * size +
                  anchors.at(0, axis);
    Expr half = exp(codes.at(0, axis + 2) / settings.number(axis == 0 ? "h_scale" : "w_scale")) *
                0.5 * size;
    low.push_back(centre - half);
    high.push_back(centre + half);
  }
  return stack(join(low, high), 0);
}

Results importDetectionPostProcess(Node& node) {
  Builder& g = node.g;
  Settings settings(node.op);
  Expr boxes = decodeBoxes(node, settings);
  Size count = boxes.size(1), columns = node.ranked(1, 3).size(2);
  int64_t classes = settings.count("num_classes"), most = settings.count("max_detections");
  int64_t each = settings.count("max_classes_per_detection");
  node.shaped(1, {1, count, columns});
  g.requireAtLeast(min(columns - classes, classes + 1 - columns), 0,
                   "it needs a score for each class, and at most one for the background");
  Expr scores = node.real(1).squeeze(0).slice(1, columns - classes, classes);
  auto best = [&](const Expr& own, const Size& limit) {
    return survivors(boxes, own, own >= settings.number("nms_score_threshold"),
                     own.like(settings.number("nms_iou_threshold")), limit);
  };
  // Each of `found` has a column for each class that a detection reports.
  auto finish = [&](const Expr& kept, const Expr& labels, const Expr& found) {
    auto rows = [&](const Expr& x, int64_t width) {
      return x.fitted(1, width).fitted(0, most).reshape(join({1, most * width}, x.shape(2)));
    };
    auto padded = [&](const Expr& x) {
      return rows(x, settings.number("use_regular_nms", 0) != 0 ? 1 : each).fitted(1, most * each);
    };
    Expr corners = boxes.moveAxis(0, 1).take(kept, 0).unsqueeze(1);
    return Values{padded(corners.broadcast(join(found.shape(), {4}))),
                  padded(labels.to(DType::F32)), padded(found),
                  found.like(kept.count()).reshape({1})};
  };
  if (settings.number("use_regular_nms", 0) == 0) {
    Expr kept = best(scores.reduce(Fn::Max, {1}).squeeze(1), most), own = scores.take(kept, 0);
    Expr labels = own.top(1, std::min(each, classes), /*largest=*/true);
    return finish(kept, labels, own.gather(labels, 1));
  }
  int64_t limit = std::min(settings.count("detections_per_class", 100), most);
  Values lists = g.loop(classes, {}, [&](const Size& label, const Values&) {
    return Round{{}, {best(scores.at(1, label), limit).fitted(0, limit, -1)}};
  });
  Expr chosen = Expr(g, lists[0]).flat(), used = positionsOf(chosen >= 0);
  Expr kept = chosen.take(used, 0), labels = used / limit;
  Expr found = scores.flat().take(kept * classes + labels, 0);
  Expr order = found.top(0, min(found.count(), most), /*largest=*/true);
  return finish(kept.take(order, 0), labels.take(order, 0).unsqueeze(1),
                found.take(order, 0).unsqueeze(1));
}

/// Version 5 also gives the scores.
Results importNonMaxSuppression(Node& node, bool givesScores) {
  Expr scores = node.ranked(1, 1), given = node.shaped(0, {scores.count(), 4}).moveAxis(0, 1);
  Expr a = given.slice(0, 0, 2), b = given.slice(0, 2, 2);
  Shape most = node.counts(2);
  checkLength("its limit", most.size(), 1);
  if (givesScores)
    node.g.require(equal(node.input(5), 0), "soft suppression is not supported");
  Expr kept = survivors(concat({min(a, b), max(a, b)}, 0), scores,
                        scores > node.input(4).reshape({}), node.input(3).reshape({}), most[0]);
  Values results{kept.to(DType::I32).fitted(0, most[0])};
  if (givesScores)
    results.push_back(scores.take(kept, 0).fitted(0, most[0]));
  return join(results, {node.g.size(kept.count(), DType::I32)});
}

} // namespace

Operators detectionOperators() {
  return {
      {"NON_MAX_SUPPRESSION_V4", [](Node& node) { return importNonMaxSuppression(node, false); }},
      {"NON_MAX_SUPPRESSION_V5", [](Node& node) { return importNonMaxSuppression(node, true); }},
      {.name = "TFLite_Detection_PostProcess",
       .import = importDetectionPostProcess,
       .custom = true},
  };
}

} // namespace wherry::tflite_import
