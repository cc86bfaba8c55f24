#include "compiler/gpu/offload.h"

#include "compiler/gpu/emulate.h"
#include "compiler/gpu/schedules.h"

#include <llvm/ADT/TypeSwitch.h>

namespace wherry::gpu {

using namespace graph;

namespace {

/// One launch of a layer.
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
  return source.constant            ? Size(source.constant->bytes().size())
         : source.value             ? extentOf(source.value).bytes
         : source.scratchBytes != 0 ? source.scratchBytes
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
      Place place = source.value ? placeOf(source.value)
                                 : Place{source.constant ? Storage::Weight : Storage::Arena};
      int needed = place.storage == Storage::Weight ? 1 : number > 0 ? 2 : 3;
      std::pair<int, int64_t> key{static_cast<int>(place.storage),
                                  isCallers(place) ? place.buffer : 0};
      if (sharing < needed || (!source.value && !source.constant && source.scratchBytes == 0))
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

/// A pocket may be any distance from all else.
int64_t startOfPocket(int64_t number, const Gpu& gpu) {
  return gpu.can().limitsBindings ? (number + 1) << 40 : 0;
}

/// Before the arena is planned, it is known only which operands will be in pockets.
std::vector<Range> foreseenSpans(const std::vector<Source>& sources, const Gpu& gpu) {
  std::vector<Range> spans;
  for (const Source& source : sources) {
    int64_t buffer = source.value ? placeOf(source.value).buffer + 1 : 0;
    int64_t start = plannedBytes(bytesOf(source)) ? 0 : startOfPocket(buffer, gpu);
    spans.push_back({start, start});
  }
  return spans;
}

Shader finish(Kernel& k) {
  emulateFloat64(k);
  if (!k.gpu().int64)
    emulateInt64(k);
  Shader shader = k.finishShader();
  for (SharedArray& array : shader.shared)
    if (array.type.scalar == Scalar::U64 && !k.gpu().int64)
      array.type = {Scalar::U32, 2};
  return shader;
}

/// Adds the layer's next launch to `all`, and says whether there are more.
bool writeNext(std::vector<Written>& all, LayerOp layer, const Gpu& gpu, int lanes, bool frugal,
               Choices& choices) {
  mlir::OwningOpRef<mlir::ModuleOp> module = mlir::ModuleOp::create(layer.getLoc());
  Kernel k(*module, gpu, layer, lanes, choices);
  k.pass = static_cast<int>(all.size());
  k.frugal = frugal;
  std::string schedule = scheduleLayer(k, layer);
  Shader shader = finish(k);
  bool isBound =
      bindBuffers(shader, k.sources(), std::vector(k.sources().size(), Range{0, 0}), gpu);
  if (Shader::kFirstOffset + k.sources().size() + k.sizes().size() > WHERRY_GPU_MAX_PARAMETERS)
    throw Unsupported{kTooManyParameters};
  if (!isBound)
    throw Unsupported{kTooManyBuffers};
  if (!bindBuffers(shader, k.sources(), foreseenSpans(k.sources(), gpu), gpu))
    throw Unsupported{kFarApart};
  if (upperBound(k.rounds()) > gpu.can().mostRounds)
    throw Unsupported{"one invocation would take too long"};
  Launch launch{.schedule = schedule,
                .groups = k.groups(),
                .work = min(k.work(), 1 << 22) * shader.groupSize,
                .sizes = k.sizes(),
                .spareRounds = gpu.can().mostRounds - k.rounds(),
                .choices = choices.asked()};
  for (const Source& source : k.sources())
    if (upperBound(bytesOf(source)) > reachOf(gpu))
      throw Unsupported{"a tensor is larger than a binding"};
  all.push_back({std::move(shader), k.sources(), std::move(launch)});
  return k.pass + 1 < k.passes;
}

bool multiplies(Operation* anchor) {
  return llvm::isa_and_present<MatMulOp, ScaledMatMulOp, ConvOp, ConvTransposeOp, AttentionOp>(
      anchor);
}

/// Sizes that depend on data are mostly those of a few detections, which the CPU has waited for
/// already and is quicker with. But a speech model's whole decoder may have them.
bool isAmongLateProducts(LayerOp layer) {
  Operation* scope = layer->getParentOfType<LoopOp>();
  scope = scope ? scope : layer->getParentOfType<Graph>();
  auto look = [](LayerOp other) {
    bool found = multiplies(other.getAnchor()) &&
                 llvm::any_of(other.getInputs(), [](Value x) { return isLate(shapeOf(x)); });
    return found ? mlir::WalkResult::interrupt() : mlir::WalkResult::skip();
  };
  return scope->walk<mlir::WalkOrder::PreOrder>(look).wasInterrupted();
}

std::vector<Written> write(LayerOp layer, const Gpu& gpu, const Choices& choices, bool frugal) {
  Operation* anchor = layer.getAnchor();
  auto isLateValue = [](Value x) { return isLate(shapeOf(x)); };
  if ((isLateValue(layer) || llvm::any_of(layer.getInputs(), isLateValue)) &&
      !isAmongLateProducts(layer))
    throw Unsupported{"its shape depends on data"};
  if (anchor && !isa<PadOp, GatherOp, ScatterOp, ReduceOp>(anchor) &&
      llvm::any_of(layer.getInputs(), [](Value x) { return countOf(x) == 0; }))
    throw Unsupported{"reads an empty tensor"};
  if (multiplies(anchor) && dtypeOf(anchor->getResult(0)) == DType::F64)
    throw Unsupported{kNeedsFloat64};
  auto withLanes = [&](int lanes) {
    std::vector<Written> all;
    Choices ofAll = choices;
    while (writeNext(all, layer, gpu, lanes, frugal, ofAll)) {
    }
    return all;
  };
  try {
    return withLanes(4);
  } catch (const Unsupported&) {
    return frugal || !llvm::isa_and_present<ConvOp>(anchor) ? withLanes(1)
                                                            : write(layer, gpu, choices, true);
  }
}

/// Scratch memory follows the last buffer.
int64_t startOf(int64_t buffer, const ArenaPlan& arena, const Gpu& gpu) {
  int64_t count = std::ssize(arena.slots);
  std::optional<int64_t> pocket = buffer < count ? arena.slots[buffer].pocket : std::nullopt;
  if (pocket || buffer > count)
    return startOfPocket(pocket.value_or(arena.pockets), gpu);
  if (buffer < count)
    return arena.slots[buffer].offset;
  int64_t end = 0;
  for (const ArenaPlan::Slot& slot : arena.slots)
    end = std::max(end, slot.offset + slot.bytes.estimate());
  return end;
}

/// Where an operand lies in its buffer of the device: at most or, with no bound, typically.
Range rangeOf(const Span& span, const ArenaPlan& arena, const Gpu& gpu) {
  if (!span.address)
    return {0, 0};
  auto [storage, buffer, offset] = *span.address;
  int64_t start = storage == Storage::Arena ? startOf(buffer, arena, gpu) : 0;
  Size end = offset + span.bytes;
  return {start + std::max<int64_t>(offset.range().low, 0),
          start + upperBound(end).value_or(end.estimate())};
}

} // namespace

int64_t reachOf(const Gpu& gpu) { return (gpu.can().limitsBindings ? gpu.range : INT32_MAX) - 270; }

bool isCallers(const Place& place) {
  return place.storage == Storage::Input || place.storage == Storage::Output;
}

std::string obstacleTo(LayerOp layer, const Gpu& gpu) {
  try {
    write(layer, gpu, {}, /*frugal=*/true);
    return {};
  } catch (const Unsupported& unsupported) {
    return unsupported.cause;
  }
}

std::variant<Launch, std::string> GpuOffload::launch(LayerOp layer, int64_t number,
                                                     WeightPool& weights, const Choices& choices) {
  return launch(layer, number, weights, choices, frugal_);
}

std::variant<Launch, std::string> GpuOffload::launch(LayerOp layer, int64_t number,
                                                     WeightPool& weights, const Choices& choices,
                                                     bool frugal) {
  std::vector<Written> passes;
  try {
    passes = write(layer, gpu_, choices, frugal);
  } catch (const Unsupported& unsupported) {
    return unsupported.cause;
  }
  std::vector<std::vector<int64_t>> weightEnds(passes.size());
  Size scratchBytes;
  for (auto [written, ends] : llvm::zip(passes, weightEnds)) {
    std::vector<Range> spans;
    for (const Source& source : written.sources) {
      Span span{std::nullopt, bytesOf(source)};
      if (source.constant)
        span.address = Address{Storage::Weight, 0, weights.add(*source.constant)};
      else if (source.value)
        span = spanOf(source.value, weights);
      else if (source.scratchBytes != 0)
        span.address = Address{Storage::Arena,
                               std::ssize(arena_.slots) + !plannedBytes(source.scratchBytes), 0};
      scratchBytes = max(scratchBytes, source.scratchBytes);
      written.launch.operands.push_back(span);
      spans.push_back(rangeOf(span, arena_, gpu_));
      ends.push_back(span.address && span.address->storage == Storage::Weight ? spans.back().high
                                                                              : 0);
    }
    if (bindBuffers(written.shader, written.sources, spans, gpu_))
      continue;
    if (passes.size() > 1 && !frugal)
      return launch(layer, number, weights, choices, true);
    return kFarApart;
  }
  weightBytes_ = weights.bytes();
  std::vector<Launch> launches;
  for (auto [written, ends] : llvm::zip(passes, weightEnds)) {
    written.launch.kernel = package_.add(written.shader, number, ends);
    launches.push_back(std::move(written.launch));
  }
  // Any of the passes may choose, and say what it chose.
  launches.front().choices = launches.back().choices;
  for (const Launch& any : launches)
    if (launches.front().schedule.empty())
      launches.front().schedule = any.schedule;
  Launch first = std::move(launches.front());
  first.later.assign(std::next(launches.begin()), launches.end());
  first.scratchBytes = scratchBytes;
  return first;
}

std::string GpuOffload::program(const ModuleInfo& info) const {
  std::vector<std::string> names(info.layers.size());
  llvm::transform(info.layers, names.begin(), [](const LayerInfo& layer) { return layer.name; });
  return package_.bytes(names, weightBytes_);
}

} // namespace wherry::gpu
