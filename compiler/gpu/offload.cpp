#include "compiler/gpu/offload.h"

#include "compiler/gpu/schedules.h"
#include "compiler/memory/arena.h"

#include <llvm/ADT/TypeSwitch.h>

namespace wherry::gpu {

using namespace graph;

namespace {

/// A binding may have to start this much before its operand.
constexpr int64_t kOffsetAlign = 256;

/// A launch can be split between groups, but not inside an invocation, so that must be short for a
/// watchdog's sake. Mesa's lavapipe also ends an invocation's loops, silently, after 65,535 rounds.
int64_t mostRounds(const Gpu& gpu) { return gpu.api == Gpu::Vulkan ? 60'000 : 1 << 20; }

struct Written {
  Shader shader;
  std::vector<Source> sources;
  Launch launch;
};

std::string scheduleLayer(Kernel& k, LayerOp layer) {
  if (!layer.getAnchor())
    return scheduleMaps(k);
  if (std::optional<Attention> attention = Attention::of(layer))
    return scheduleAttention(k, *attention);
  return llvm::TypeSwitch<Operation*, std::string>(layer.getAnchor())
      .Case<IotaOp, SizesOp, PadOp, GatherOp, ScatterOp, TopOp, AccumulateOp, ReduceOp, SoftmaxOp,
            NormalizeOp, MatMulOp, ScaledMatMulOp, ConvOp, ConvTransposeOp, PoolOp>(
          [&](auto anchor) { return schedule(k, anchor); })
      .Default([](Operation*) -> std::string { throw Unsupported{"has no GPU schedule"}; });
}

Size bytesOf(const Source& source) {
  return source.constant ? Size(source.constant->bytes().size())
         : source.value  ? extentOf(source.value).bytes
                         : Size(sizeof(uint32_t));
}

/// Gives each operand a binding of its own if there are enough. If not, operands in one buffer
/// share: first the weights, then what is read of the arena, and then the result too.
void bind(Shader& shader, const std::vector<Source>& sources, const Gpu& gpu) {
  for (int sharing = 0; sharing <= 3; ++sharing) {
    std::vector<std::pair<int, int64_t>> bindings;
    shader.bindingOf.clear();
    for (auto [number, source] : llvm::enumerate(sources)) {
      Place place = source.value ? placeOf(source.value) : Place{Storage::Weight};
      int needed = place.storage == Storage::Weight ? 1 : number > 0 ? 2 : 3;
      bool ofCaller = place.storage == Storage::Input || place.storage == Storage::Output;
      std::pair<int, int64_t> key{static_cast<int>(place.storage), ofCaller ? place.buffer : 0};
      if (sharing < needed || (!source.value && !source.constant))
        key = {-1, number};
      if (!llvm::is_contained(bindings, key))
        bindings.push_back(key);
      shader.bindingOf.push_back(static_cast<int>(llvm::find(bindings, key) - bindings.begin()));
    }
    shader.bindingCount = static_cast<int>(bindings.size());
    if (shader.bindingCount <= gpu.buffers)
      return;
  }
  throw Unsupported{"needs too many buffers"};
}

Written writeWithLanes(LayerOp layer, const Gpu& gpu, int lanes, Choices choices) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(layer.getLoc());
  Kernel k(*module, gpu, layer, lanes, choices);
  std::string schedule = scheduleLayer(k, layer);
  Shader shader = k.finishShader();
  if (shader.uses(Scalar::U64) && !gpu.int64)
    throw Unsupported{"needs int64"};
  bind(shader, k.sources(), gpu);
  if (shader.parameterCount() > WHERRY_GPU_MAX_PARAMETERS)
    throw Unsupported{"needs too many parameters"};
  if (upperBound(k.rounds()) > mostRounds(gpu))
    throw Unsupported{"one invocation would take too long"};
  for (const Source& source : k.sources())
    if (gpu.api == Gpu::Vulkan && upperBound(bytesOf(source)) > gpu.range - kOffsetAlign)
      throw Unsupported{"a tensor is larger than a binding"};
  Launch launch{.schedule = schedule,
                .groups = k.groups(),
                .work = min(k.work(), 1 << 22) * shader.groupSize,
                .sizes = k.sizes(),
                .spareRounds = mostRounds(gpu) - k.rounds(),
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

/// Whether the weights that share a binding lie close enough together.
bool weightsFit(const Shader& shader, const std::vector<Span>& operands, const Gpu& gpu) {
  std::map<int, Range> windows;
  for (auto [binding, span] : llvm::zip(shader.bindingOf, operands)) {
    if (!span.address || span.address->storage != Storage::Weight)
      continue;
    Range& window = windows.try_emplace(binding, Range{INT64_MAX, 0}).first->second;
    window.low = std::min(window.low, span.address->bytes.estimate());
    window.high = std::max(window.high, (span.address->bytes + span.bytes).estimate());
    if (gpu.api == Gpu::Vulkan && window.high - window.low > gpu.range - kOffsetAlign)
      return false;
  }
  return true;
}

} // namespace

void fuseAttention(Graph graph, const Gpu& gpu) {
  graph::fuseAttention(graph, [&](LayerOp layer) {
    if (std::optional<Attention> parts = Attention::of(layer); !parts || !fitsRegisters(*parts))
      return false;
    try {
      write(layer, gpu, {});
      return true;
    } catch (const Unsupported&) {
      return false;
    }
  });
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
  for (const Source& source : written.sources) {
    Span span{std::nullopt, bytesOf(source)};
    if (source.constant)
      span.address = Address{Storage::Weight, 0, weights.add(*source.constant)};
    else if (source.value)
      span = spanOf(source.value, weights);
    launch.operands.push_back(span);
  }
  if (!Attention::of(layer) && !weightsFit(written.shader, launch.operands, gpu_))
    return "its weights are further apart than a binding reaches";
  weightBytes_ = weights.bytes();
  launch.kernel = package_.add(written.shader, number);
  return std::move(launch);
}

std::string GpuOffload::program(const ModuleInfo& info) const {
  std::vector<std::string> names(info.layers.size());
  llvm::transform(info.layers, names.begin(), [](const LayerInfo& layer) { return layer.name; });
  return package_.bytes(names, weightBytes_);
}

} // namespace wherry::gpu
