#include "compiler/gpu/offload.h"

#include "compiler/gpu/schedules.h"
#include "compiler/memory/layout.h"
#include "compiler/memory/state.h"

#include <llvm/ADT/TypeSwitch.h>
#include <mlir/Transforms/RegionUtils.h>

namespace wherry::gpu {

using namespace graph;

namespace {

/// The most bytes that a binding's operands may span. It may have to start 255 before them, and end
/// 15 after.
int64_t reachOf(const Gpu& gpu) { return (gpu.can().limitsBindings ? gpu.range : INT32_MAX) - 270; }

constexpr std::string_view kTooManyBuffers = "needs too many buffers";

bool isCallers(const Place& place) {
  return place.storage == Storage::Input || place.storage == Storage::Output;
}

struct Written {
  Shader shader;
  std::vector<Source> sources;
  Launch launch;
};

std::string scheduleLayer(Kernel& k, LayerOp layer) {
  if (!layer.getAnchor())
    return scheduleMaps(k);
  if (isa<AttentionOp>(layer.getAnchor()) || Attention::of(layer))
    return scheduleAttention(k);
  return llvm::TypeSwitch<Operation*, std::string>(layer.getAnchor())
      .Case<IotaOp, SizesOp, PadOp, GatherOp, ScatterOp, TopOp, AccumulateOp, ReduceOp, SoftmaxOp,
            NormalizeOp, MatMulOp, ScaledMatMulOp, ScaledRowsOp, ConvOp, ConvTransposeOp, PoolOp>(
          [&](auto anchor) { return schedule(k, anchor); })
      .Default([](Operation*) -> std::string { throw Unsupported{"has no GPU schedule"}; });
}

Size bytesOf(const Source& source) {
  return source.constant ? Size(source.constant->bytes().size())
         : source.value  ? extentOf(source.value).bytes
                         : Size(sizeof(uint32_t));
}

/// Gives each operand a binding of its own if there are enough. If not, operands in one buffer
/// share, as far as a binding reaches: first the weights, then what is read of the arena, and then
/// the result too. `spans` are the operands' bytes in their buffers.
bool bindBuffers(Shader& shader, const std::vector<Source>& sources,
                 const std::vector<Range>& spans, const Gpu& gpu) {
  struct Binding {
    std::pair<int, int64_t> buffer;
    Range span;
  };
  for (int sharing = 0; sharing <= 3; ++sharing) {
    std::vector<Binding> bindings;
    shader.bindingOf.clear();
    for (auto [number, source, span] : llvm::enumerate(sources, spans)) {
      Place place = source.value ? placeOf(source.value) : Place{Storage::Weight};
      int needed = place.storage == Storage::Weight ? 1 : number > 0 ? 2 : 3;
      std::pair<int, int64_t> key{static_cast<int>(place.storage),
                                  isCallers(place) ? place.buffer : 0};
      if (sharing < needed || (!source.value && !source.constant))
        key = {-1, number};
      auto widened = [&](const Binding& other) {
        return Range{std::min(other.span.low, span.low), std::max(other.span.high, span.high)};
      };
      auto shared = llvm::find_if(bindings, [&](const Binding& other) {
        return other.buffer == key && widened(other).high - widened(other).low <= reachOf(gpu);
      });
      shader.bindingOf.push_back(static_cast<int>(shared - bindings.begin()));
      if (shared == bindings.end())
        bindings.push_back({key, span});
      else
        shared->span = widened(*shared);
    }
    shader.bindingCount = static_cast<int>(bindings.size());
    if (shader.bindingCount <= gpu.buffers)
      return true;
  }
  return false;
}

Written writeWithLanes(LayerOp layer, const Gpu& gpu, int lanes, Choices choices) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(layer.getLoc());
  Kernel k(*module, gpu, layer, lanes, choices);
  std::string schedule = scheduleLayer(k, layer);
  Shader shader = k.finishShader();
  if (shader.uses(Scalar::U64) && !gpu.int64)
    throw Unsupported{"needs int64"};
  if (!bindBuffers(shader, k.sources(), std::vector(k.sources().size(), Range{0, 0}), gpu))
    throw Unsupported{std::string(kTooManyBuffers)};
  if (shader.parameterCount() > WHERRY_GPU_MAX_PARAMETERS)
    throw Unsupported{"needs too many parameters"};
  if (upperBound(k.rounds()) > gpu.can().mostRounds)
    throw Unsupported{"one invocation would take too long"};
  for (const Source& source : k.sources())
    if (upperBound(bytesOf(source)) > reachOf(gpu))
      throw Unsupported{"a tensor is larger than a binding"};
  Launch launch{.schedule = schedule,
                .groups = k.groups(),
                .work = min(k.work(), 1 << 22) * shader.groupSize,
                .sizes = k.sizes(),
                .spareRounds = gpu.can().mostRounds - k.rounds(),
                .choices = choices.asked()};
  return {std::move(shader), k.sources(), std::move(launch)};
}

Written write(LayerOp layer, const Gpu& gpu, const Choices& choices) {
  for (Value x : join<Value>(ArrayRef(layer.getInputs()).vec(), {layer})) {
    if (isLate(shapeOf(x)))
      throw Unsupported{"its shape depends on data"};
    if (x != layer && countOf(x) == 0)
      throw Unsupported{"reads an empty tensor"};
  }
  try {
    return writeWithLanes(layer, gpu, 4, choices);
  } catch (const Unsupported&) {
    return writeWithLanes(layer, gpu, 1, choices);
  }
}

/// Why a layer has to stay on the CPU, or nothing.
std::string obstacleTo(LayerOp layer, const Gpu& gpu) {
  try {
    write(layer, gpu, {});
    return {};
  } catch (const Unsupported& unsupported) {
    return unsupported.cause;
  }
}

/// Where an operand lies in its buffer of the device: at most or, with no bound, typically.
Range rangeOf(const Span& span, const ArenaPlan& arena) {
  if (!span.address)
    return {0, 0};
  auto [storage, buffer, offset] = *span.address;
  Size start = offset + (storage == Storage::Arena ? arena.slots[buffer].offset : 0);
  Size end = start + span.bytes;
  return {std::max<int64_t>(start.range().low, 0), upperBound(end).value_or(end.estimate())};
}

/// A loop's result may lie over a value that it carries, which other invocations would still read.
bool overwritesOperand(LayerOp layer) {
  Place result = placeOf(layer);
  return llvm::any_of(layer.getInputs(), [&](Value x) {
    return placeOf(x).storage == result.storage && placeOf(x).buffer == result.buffer;
  });
}

} // namespace

void fuseAttention(Graph graph, const Gpu& gpu) {
  graph::fuseAttention(graph, [&](LayerOp layer) {
    std::optional<Attention> parts = Attention::of(layer);
    return parts && suitsAttention(*parts) && !overwritesOperand(layer) &&
           obstacleTo(layer, gpu).empty();
  });
}

void stageOperands(Graph graph, const Gpu& gpu) {
  Shape buffers = arenaBuffersOf(graph);
  for (LayerOp layer : operationsOf<LayerOp>(graph)) {
    auto operands = llvm::filter_to_vector(layer.getInputs(), [&](Value x) {
      return isCallers(placeOf(x)) &&
             !(stateWrittenBy(layer) && x == layer.getAnchor()->getOperand(0));
    });
    // Beside them are at most the result, the arena, the weights and a word for faults.
    if (std::ssize(operands) + 4 <= gpu.buffers || undoneBy(layer) || countOf(layer) == 0 ||
        obstacleTo(layer, gpu) != kTooManyBuffers)
      continue;
    // A state that may grow without bound comes last.
    auto cost = [](Value x) {
      return std::pair(!upperBound(countOf(x)) && placeOf(x).storage == Storage::Output,
                       countOf(x).estimate());
    };
    llvm::stable_sort(operands, [&](Value a, Value b) { return cost(a) < cost(b); });
    Shape longer = buffers;
    std::vector<std::pair<Value, LayerOp>> copies;
    std::string obstacle(kTooManyBuffers);
    for (Value x : operands) {
      if (obstacle != kTooManyBuffers)
        break;
      LayerOp copy =
          copyTo(allocate(longer, x, memoryOrder(shapeOf(x), placeOf(x).strides)), x, layer);
      copies.emplace_back(x, copy);
      mlir::replaceAllUsesInRegionWith(x, copy, layer.getRegion());
      obstacle = obstacleTo(copy, gpu);
      obstacle = obstacle.empty() ? obstacleTo(layer, gpu) : obstacle;
    }
    if (obstacle.empty()) {
      buffers = longer;
      continue;
    }
    for (auto [x, copy] : copies) {
      copy->getResult(0).replaceAllUsesWith(x);
      copy->erase();
    }
  }
  setArenaBuffers(graph, buffers);
}

std::variant<Launch, std::string> GpuOffload::launch(LayerOp layer, int64_t number,
                                                     WeightPool& weights, const Choices& choices) {
  Written written;
  try {
    written = write(layer, gpu_, choices);
  } catch (const Unsupported& unsupported) {
    return unsupported.cause;
  }
  Launch& launch = written.launch;
  std::vector<Range> spans;
  for (const Source& source : written.sources) {
    Span span{std::nullopt, bytesOf(source)};
    if (source.constant)
      span.address = Address{Storage::Weight, 0, weights.add(*source.constant)};
    else if (source.value)
      span = spanOf(source.value, weights);
    launch.operands.push_back(span);
    spans.push_back(rangeOf(span, arena_));
  }
  if (!bindBuffers(written.shader, written.sources, spans, gpu_))
    return "its tensors are further apart than a binding reaches";
  weightBytes_ = weights.bytes();
  std::vector<int64_t> weightEnds;
  for (auto [operand, span] : llvm::zip_equal(launch.operands, spans))
    weightEnds.push_back(operand.address && operand.address->storage == Storage::Weight ? span.high
                                                                                        : 0);
  launch.kernel = package_.add(written.shader, number, weightEnds);
  return std::move(launch);
}

std::string GpuOffload::program(const ModuleInfo& info) const {
  std::vector<std::string> names(info.layers.size());
  llvm::transform(info.layers, names.begin(), [](const LayerInfo& layer) { return layer.name; });
  return package_.bytes(names, weightBytes_);
}

} // namespace wherry::gpu
