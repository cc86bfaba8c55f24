#include "quantize/job.h"

#include <algorithm>

namespace wherry::quantize {
namespace {

using enum LayerForm;

class Summary {
public:
  Summary(const Job& job, const Result& result, Report& report)
      : job_(job), plan_(job.plan), choices_(result.choices), report_(report) {
    double expected = 0;
    for (size_t site = 0; site < choices_.size(); ++site)
      expected += offerAt(site).loads.back();
    correction_ = expected > 0 ? result.verdict.limits.back().estimate / expected : 1;
    for (const auto& [name, info] : job.types)
      if (isFloat(info.type))
        reals_.insert(name);
    for (const Node& node : job.draft.graph().node())
      visit(node);
  }

private:
  const Offer& offerAt(size_t site) const {
    return *std::ranges::find(job_.menu[site], choices_[site], &Offer::choice);
  }

  double decibelsOf(double share) const { return Loss{1, share * correction_}.decibels(); }

  int bitsOf(const std::string& tensor) const {
    return plan_.siteOf.contains(tensor) ? choices_[plan_.siteOf.at(tensor)].bits : 0;
  }

  /// Gives whether it computes in integers.
  bool addProduct(const Node& node) {
    size_t at = products_++;
    const Product& product = plan_.products[at];
    Layer layer{product.node, product.op, Int8};
    double noise = 0;
    for (const std::string& input : dataOf(job_.draft, node)) {
      size_t site = plan_.siteOf.at(input);
      const std::vector<size_t>& readers = plan_.sites[site].products;
      layer.form = std::max(layer.form, formOf(product, choices_[site]));
      noise += offerAt(site).ofProducts[std::ranges::find(readers, at) - readers.begin()];
    }
    layer.decibels = decibelsOf(noise);
    layer.floatBytes = bytesOf(product, Float);
    layer.bytes = bytesOf(product, layer.form);
    report_.layers.push_back(layer);
    if (layer.form == Float)
      ++report_.floatOperators[product.op];
    return layer.form == Int8 || layer.form == Int16;
  }

  void addTable(const Node& node) {
    size_t site = std::ranges::find(plan_.sites, node.name(), &Site::table) - plan_.sites.begin();
    Tensor table = *job_.draft.floats(node.input(0));
    LayerForm form = choices_[site].form;
    report_.layers.push_back({node.name(), node.op_type(), form, std::ssize(table.bytes()),
                              measureTable(table, form).second,
                              decibelsOf(offerAt(site).ofStoring)});
  }

  /// Whether a node goes from integers to integers.
  bool isInteger(const Node& node) const {
    const std::string& result = node.output(0);
    auto site = plan_.siteOf.find(result);
    return (site == plan_.siteOf.end() || bitsOf(result) > 0) &&
           std::ranges::all_of(dataOf(job_.draft, node), [&](const std::string& input) {
             return bitsOf(input) > 0 || unrounded_.contains(input);
           });
  }

  void visit(const Node& node) {
    Role role = plan_.roleOf(node);
    bool readsReals = false;
    forEachRead(node, [&](const std::string& name) { readsReals |= reals_.contains(name); });
    if (!readsReals && role != Role::Table)
      return;
    if (node.op_type() == "Shape")
      return;
    for (const std::string& output : node.output())
      if (!job_.types.contains(output))
        reals_.insert(output);
    const std::string& result = node.output(0);
    if (role == Role::Table) {
      addTable(node);
    } else if (role == Role::Product) {
      if (addProduct(node) && bitsOf(result) == 0)
        unrounded_[result] = true;
    } else if (role == Role::Float || !isInteger(node)) {
      // Those that have no name were put in for smoothing, and belong to their products.
      if (!node.name().empty())
        ++report_.floatOperators[node.op_type()];
    } else if (role == Role::Computes) {
      Names data = dataOf(job_.draft, node);
      bool ofProduct = data.size() == 1 && unrounded_.contains(data[0]) && unrounded_[data[0]];
      if (bitsOf(result) == 0)
        unrounded_[result] = ofProduct;
      else if (!ofProduct)
        report_.layers.push_back(
            {.name = node.name(),
             .op = node.op_type(),
             .form = bitsOf(result) == 8 ? Int8 : Int16,
             .decibels = decibelsOf(offerAt(plan_.siteOf.at(result)).ofStoring)});
    }
  }

  const Job& job_;
  const Plan& plan_;
  const Choices& choices_;
  Report& report_;
  /// Makes the estimates add up to what was measured.
  double correction_;
  size_t products_ = 0;
  std::set<std::string> reals_;
  /// Integers that go on unrounded, each with whether it is still a product's own result.
  std::map<std::string, bool> unrounded_;
};

} // namespace

Report summarize(const Job& job, const Result& result) {
  Report report{.goal = job.judge->goal(),
                .outputs = result.verdict.outputs,
                .metric = result.verdict.metric,
                .calibrationSamples = job.samples.calibration.size(),
                .judgedSamples = job.samples.judged.size(),
                .heldOut = job.samples.calibration != job.samples.judged,
                .edges = edgesOf(job, result.choices)};
  Summary summary(job, result, report);
  std::ranges::sort(report.layers, {}, [](const Layer& x) { return std::tie(x.decibels, x.name); });
  return report;
}

} // namespace wherry::quantize
