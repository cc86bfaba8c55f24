#include "remote/server/firmware.h"

#include "remote/server/core.h"
#include "remote/server/frame.h"
#include "remote/server/poison.h"
#include "remote/server/pool.h"
#include "runtime/state.h"

namespace wherry::server {
namespace {

void sendFrame(void (*send)(uint8_t), const Frame& frame) {
  auto forward = [](void* send, uint8_t byte) { (*static_cast<void (**)(uint8_t)>(send))(byte); };
  encodeFrame(frame, forward, static_cast<void*>(&send));
}

/// The device's end of the exchange that frame.h describes.
class FramedChannel final : public Channel {
public:
  explicit FramedChannel(const wherry_firmware& board) : board_(board) {}

  /// Waits for a host, unless one cut the last session short.
  void beginSession() {
    if (open_)
      session_ = 0;
    while (open_)
      receive();
    open_ = true;
    pending_ = 0;
    frame_.bytes = 0;
  }

  bool await() override { return open_; }
  bool open() const override { return open_; }

  bool read(void* data, size_t bytes) override {
    for (auto* to = static_cast<uint8_t*>(data); bytes > 0 && open_;) {
      size_t step = bytes < frame_.bytes ? bytes : frame_.bytes;
      if (step == 0) {
        exchange();
        continue;
      }
      __builtin_memcpy(to, frame_.payload, step);
      frame_.payload += step;
      frame_.bytes -= step;
      to += step;
      bytes -= step;
    }
    return open_;
  }

  void write(const void* data, size_t bytes) override {
    for (size_t i = 0; i < bytes && open_; ++i) {
      outgoing_[pending_++] = static_cast<const uint8_t*>(data)[i];
      if (pending_ == kFramePayload)
        exchange();
    }
  }

  void flush() override {
    if (pending_ > 0 && open_)
      exchange();
  }

private:
  void answer() {
    sendFrame(board_.send, {FrameKind::Answer, sequence_, session_, outgoing_, pending_});
  }

  /// Answers the host's last frame, and waits for its next.
  void exchange() {
    answer();
    while (!receive()) {
    }
    pending_ = 0;
  }

  /// Deals with one frame. True if it was new.
  bool receive() {
    while (!decoder_.accept(board_.receive(), frame_)) {
    }
    if (frame_.session == 0 || (frame_.kind != FrameKind::Open && frame_.kind != FrameKind::Data))
      return false;
    if (frame_.session != session_ && frame_.kind == FrameKind::Open) {
      session_ = frame_.session;
      open_ = false;
    } else if (frame_.session != session_) {
      sendFrame(board_.send, {FrameKind::Stranger, frame_.sequence, frame_.session, nullptr, 0});
      return false;
    } else if (frame_.sequence != static_cast<uint8_t>(sequence_ + 1)) {
      if (frame_.sequence == sequence_)
        answer();
      return false;
    }
    sequence_ = frame_.sequence;
    return true;
  }

  const wherry_firmware& board_;
  FrameDecoder decoder_;
  Frame frame_ = {};
  uint8_t outgoing_[kFramePayload];
  size_t pending_ = 0;
  uint32_t session_ = 0;
  uint8_t sequence_ = 0;
  bool open_ = true;
};

using runtime::State;

class PoolMemory final : public runtime::StateMemory {
public:
  explicit PoolMemory(Pool& pool) : pool_(pool) {}
  bool allocate(runtime::Block& block) override {
    block.data = static_cast<char*>(pool_.allocate(block.capacity));
    return block.data;
  }
  void release(const runtime::Block& block) override { pool_.release(block.data); }

private:
  Pool& pool_;
};

/// A machine whose one model is part of the program. What a client holds of that is its states.
class LinkedMachine final : public Machine {
public:
  explicit LinkedMachine(const wherry_firmware& board)
      : board_(board), method_(board.methods), pool_(board.memory, board.memory_bytes),
        memory_(pool_) {}

  Description describe() override {
    return {
        0, at(manifest().target), at(manifest().arch), at(manifest().abi), at(manifest().features),
        1, board_.memory_bytes};
  }

  uint64_t nanoseconds() override { return board_.nanoseconds ? board_.nanoseconds() : 0; }
  uint64_t cycles() override { return board_.cycles ? board_.cycles() : 0; }
  void* allocate(size_t bytes) override { return pool_.allocate(bytes); }
  void release(void* memory, size_t) override { pool_.release(memory); }

  /// An image's hash is its build id, filled out with zeros.
  Failure find(const uint8_t* hash, void*& model) override {
    const auto* note = static_cast<const uint32_t*>(board_.build_id_note);
    const auto* id = reinterpret_cast<const uint8_t*>(note + 4);
    for (size_t i = 0; i < remote::kHashBytes; ++i)
      if (hash[i] != (i < note[1] ? id[i] : 0))
        return {};
    model = openStates();
    return model ? Failure{} : kOutOfMemory;
  }

  Failure load(const uint8_t*, Reader& message, void*& model) override {
    return loadPath(message, model);
  }
  Failure loadPath(Reader&, void*&) override {
    return {"this device runs only the model in its firmware"};
  }
  void unload(void* model) override { closeStates(static_cast<State*>(model)); }

  Failure prepare(Call& call) override {
    if (call.threads > 1 || call.cores > 1)
      return {"the firmware runs on one thread of one core", "ask for no more than that"};
    if (call.method >= board_.method_count)
      return kNoMethod;
    method_ = board_.methods + call.method;
    keeps_ = call.keepsState;
    if (call.inputCount != manifest().input_count ||
        (call.outputs && call.outputCount != manifest().output_count))
      return {"the call has the wrong number of tensors for the model", nullptr, Cause::Input};
    call.threads = 1;
    call.outputCount = manifest().output_count;
    call.layerCount = manifest().layer_count;
    states_ = keeps_ ? static_cast<State*>(call.model) : openStates();
    if (!states_ || !allocateTables())
      return kOutOfMemory;
    if (Failure failure = bindInputs(call))
      return failure;
    if (method_->plan(&call_) != WHERRY_CALL_OK)
      return callFailure();
    if (call_.arena_bytes < grownArenaBytes_)
      call_.arena_bytes = grownArenaBytes_;
    return placeStates(call) && allocateArena() ? bindOutputs(call) : kOutOfMemory;
  }

  Failure run(const Call& call, size_t* stackBytes) override {
    call_.after_layer = call.afterLayer;
    call_.context = call.context;
    // Each of a call's timed runs starts from the state that the call gave.
    if (ran_ && !placeStates(call))
      return kOutOfMemory;
    ran_ = true;
    for (;;) {
      int32_t status = stackBytes && board_.run_measuring_stack
                           ? board_.run_measuring_stack(method_->run, &call_, stackBytes)
                           : method_->run(&call_);
      if (status != WHERRY_CALL_NEEDS_ARENA)
        return status != WHERRY_CALL_OK ? callFailure()
               : commitStates(call)     ? Failure{}
                                        : kOutOfMemory;
      call_.arena_bytes += call_.arena_bytes / 4;
      if (!allocateArena())
        return kOutOfMemory;
      grownArenaBytes_ = call_.arena_bytes;
    }
  }

  View output(const Call&, uint32_t index) override {
    int64_t* dims = dimsOf(manifest().input_count + index);
    const wherry_manifest_tensor& stated = tensor(manifest().input_count + index);
    View view = {
        stated.type, stated.rank, dims, dense_[index] ? dense_[index] : call_.outputs[index], 0, 0};
    if (!measure(view))
      view.bytes = SIZE_MAX;
    return view;
  }

  void conclude() override {
    for (uint32_t i = 0; dims_ && ownsOutputs_ && i < manifest().output_count; ++i)
      pool_.release(dense_[i]);
    if (states_ && !keeps_)
      closeStates(states_);
    states_ = nullptr;
    ran_ = ownsOutputs_ = false;
    pool_.release(arena_);
    pool_.release(dims_);
    arena_ = dims_ = nullptr;
  }

  Failure stateShape(Call& call, uint32_t state, View& view) override {
    if (state >= manifest().state_count)
      return kNoState;
    view.type = use(state).tensor.type;
    view.rank = use(state).tensor.rank;
    static_cast<State*>(call.model)[state].shape(view.dims);
    return {};
  }

  Failure saveState(Call& call, uint32_t state, const View& view) override {
    return static_cast<State*>(call.model)[state].save(memory_, view.data) ? Failure{}
                                                                           : kOutOfMemory;
  }

  /// Its sizes are checked by the run that reads it.
  Failure restoreState(Call& call, uint32_t state, const View* view) override {
    if (state >= manifest().state_count ||
        (view && (view->type != use(state).tensor.type || view->rank != use(state).tensor.rank)))
      return kNoState;
    State& kept = static_cast<State*>(call.model)[state];
    if (!view)
      kept.reset();
    return !view || kept.restore(memory_, view->data, view->dims) ? Failure{} : kOutOfMemory;
  }

  Failure rewind(Call& call, uint32_t state, uint32_t length) override {
    auto* states = static_cast<State*>(call.model);
    bool all = state == remote::kAllStates, any = false, sound = true;
    auto isMeant = [&](size_t i) { return (all || i == state) && states[i].grows(); };
    for (size_t method = 0; all && method < board_.method_count; ++method)
      sound &= !runtime::replacedBesideGrowth(*board_.methods[method].manifest);
    for (size_t i = 0; i < manifest().state_count; ++i) {
      any |= isMeant(i);
      sound &= !isMeant(i) || length <= states[i].length();
    }
    if (!any || !sound)
      return {"the state cannot be rewound: it is shorter than that, or runs replace it",
              "save it, and restore it", Cause::Input};
    for (size_t i = 0; i < manifest().state_count; ++i)
      if (isMeant(i) && !states[i].rewind(memory_, length))
        return kOutOfMemory;
    return {};
  }

private:
  static constexpr Failure kNoState = {"the model has no such state", nullptr, Cause::Input};

  const wherry_manifest& manifest() const { return *method_->manifest; }
  const wherry_manifest_state& use(size_t state) const {
    return runtime::statesOf(manifest())[state];
  }

  /// Of an input, or after those of an output.
  int64_t* dimsOf(uint32_t index) const {
    int64_t* dims = dims_;
    for (uint32_t i = 0; i < index; ++i)
      dims += tensor(i).rank;
    return dims;
  }

  State* openStates() {
    size_t count = manifest().state_count;
    auto* states = static_cast<State*>(pool_.allocate(count * sizeof(State)));
    if (!states)
      return nullptr;
    __builtin_memset(static_cast<void*>(states), 0, count * sizeof(State));
    for (size_t method = 0; method < board_.method_count; ++method)
      for (size_t i = 0; i < count; ++i) {
        const wherry_manifest& stated = *board_.methods[method].manifest;
        const wherry_manifest_state& use = runtime::statesOf(stated)[i];
        states[i].open(use, stated, elementBytes(use.tensor.type));
      }
    return states;
  }

  void closeStates(State* states) {
    for (size_t i = 0; i < manifest().state_count; ++i)
      states[i].close(memory_);
    pool_.release(states);
  }

  /// Whether the method works on a State's memory. A call that keeps no state has its own for those
  /// that the method does not take as plain tensors.
  bool holds(size_t state) const { return keeps_ || use(state).flags != 0; }

  /// The use of the state that holds an output, or null.
  const wherry_manifest_state* writerOf(uint32_t output) const {
    for (size_t i = 0; i < manifest().state_count; ++i)
      if (holds(i) && use(i).output == static_cast<int32_t>(output))
        return &use(i);
    return nullptr;
  }

  bool placeStates(const Call& call) {
    for (size_t i = 0; i < manifest().state_count; ++i) {
      int32_t input = use(i).input, output = use(i).output;
      if (!holds(i))
        continue;
      if (!states_[i].prepare(memory_, use(i), input < 0 ? nullptr : dimsOf(input),
                              output < 0 ? nullptr : dimsOf(manifest().input_count + output),
                              input < 0 ? nullptr : call.inputs[input].data) ||
          !states_[i].fill(memory_))
        return false;
      if (input >= 0)
        pointers_[input] = states_[i].input();
      if (output >= 0)
        call_.outputs[output] = states_[i].output();
    }
    return true;
  }

  /// Whether the client is sent a state's output, which it cannot be given as that lies.
  static bool needsDenseCopy(const Call& call, const wherry_manifest_state& state) {
    return state.output >= 0 && state.flags & WHERRY_STATE_BY_ROWS && state.axis > 0 &&
           call.sends(state.output);
  }

  bool allocateDense(const Call& call, uint32_t number) {
    dense_[number] = allocatePoisoned(output(call, number).bytes);
    return dense_[number];
  }

  bool commitStates(const Call& call) {
    auto isTaken = [&](size_t i) {
      int32_t output = use(i).output;
      return holds(i) && output >= 0 && (keeps_ || dense_[output] || needsDenseCopy(call, use(i)));
    };
    for (size_t i = 0; i < manifest().state_count; ++i) {
      int32_t number = use(i).output;
      if (isTaken(i) && !states_[i].collect(memory_, call_.outputs[number]))
        return false;
      // Data has decided its size.
      if (needsDenseCopy(call, use(i)) && !dense_[number] && !allocateDense(call, number))
        return false;
    }
    for (size_t i = 0; i < manifest().state_count; ++i) {
      if (!isTaken(i))
        continue;
      states_[i].commit();
      if (void* dense = dense_[use(i).output])
        states_[i].save(memory_, dense);
    }
    return true;
  }

  const char* at(uint32_t offset) const {
    return reinterpret_cast<const char*>(&manifest()) + offset;
  }

  const wherry_manifest_tensor& tensor(uint32_t index) const {
    return reinterpret_cast<const wherry_manifest_tensor*>(at(manifest().tensors))[index];
  }

  Failure callFailure() const {
    return {call_.error ? call_.error : "the model failed", nullptr, Cause::Input};
  }

  void* allocatePoisoned(size_t bytes) {
    void* memory = pool_.allocate(bytes);
    poison(memory, memory ? bytes : 0);
    return memory;
  }

  bool allocateArena() {
    pool_.release(arena_);
    arena_ = call_.arena_bytes > board_.memory_bytes
                 ? nullptr
                 : allocatePoisoned(call_.arena_bytes + WHERRY_ARENA_ALIGN);
    call_.arena = static_cast<uint8_t*>(arena_) +
                  (-reinterpret_cast<uintptr_t>(arena_) & (WHERRY_ARENA_ALIGN - 1));
    return arena_;
  }

  /// Whether a shape depends on data. A run leaves such an output in the arena.
  static bool isLate(const View& view) {
    for (uint32_t axis = 0; axis < view.rank; ++axis)
      if (view.dims[axis] < 0)
        return true;
    return false;
  }

  /// One block holds every tensor's dimensions, at first the manifest's, and then the addresses.
  bool allocateTables() {
    uint32_t count = manifest().input_count + manifest().output_count;
    size_t inputDims = 0, allDims = 0;
    for (uint32_t i = 0; i < count; ++i) {
      allDims += tensor(i).rank;
      if (i < manifest().input_count)
        inputDims = allDims;
    }
    size_t addressBytes = (count + manifest().output_count) * sizeof(void*);
    dims_ = static_cast<int64_t*>(pool_.allocate(allDims * sizeof(int64_t) + addressBytes));
    if (!dims_)
      return false;
    pointers_ = static_cast<void**>(__builtin_memset(dims_ + allDims, 0, addressBytes));
    dense_ = pointers_ + count;
    for (size_t i = 0, filled = 0; i < count; filled += tensor(i++).rank)
      __builtin_memcpy(dims_ + filled, at(tensor(i).dims), tensor(i).rank * sizeof(int64_t));
    call_ = {};
    call_.threads = 1;
    call_.input_dims = dims_;
    call_.output_dims = dims_ + inputDims;
    call_.inputs = pointers_;
    call_.outputs = pointers_ + manifest().input_count;
    return true;
  }

  Failure bindInputs(const Call& call) {
    constexpr Failure kMisfit = {"an input's type or shape is not what the model takes",
                                 "`wherry inspect` lists the model's inputs", Cause::Input};
    auto bind = [&](uint32_t i, const int64_t* given) {
      int64_t* dims = dimsOf(i);
      for (uint32_t axis = 0; axis < tensor(i).rank; ++axis) {
        if (dims[axis] >= 0 && dims[axis] != given[axis])
          return false;
        dims[axis] = given[axis];
      }
      return true;
    };
    uint32_t unbound = 0;
    for (uint32_t i = 0; i < call.inputCount; ++i) {
      const View& given = call.inputs[i];
      pointers_[i] = given.data;
      unbound += !given.data;
      if (given.data &&
          (given.type != tensor(i).type || given.rank != tensor(i).rank || !bind(i, given.dims)))
        return kMisfit;
    }
    for (size_t i = 0; keeps_ && i < manifest().state_count; ++i) {
      if (use(i).input < 0 || pointers_[use(i).input])
        continue;
      int64_t shape[WHERRY_MAX_RANK];
      states_[i].shapeInput(use(i), dims_, shape);
      unbound -= bind(use(i).input, shape);
    }
    return unbound ? kMisfit : Failure{};
  }

  Failure bindOutputs(const Call& call) {
    ownsOutputs_ = !call.outputs;
    for (uint32_t i = 0; i < call.outputCount; ++i) {
      View due = output(call, i);
      const wherry_manifest_state* state = writerOf(i);
      if (!call.outputs) {
        if (!isLate(due) && (!state || needsDenseCopy(call, *state)) && !allocateDense(call, i))
          return kOutOfMemory;
      } else if (const View& given = call.outputs[i]; !state || given.data) {
        if (given.type != due.type || given.rank != due.rank ||
            !sameBytes(given.dims, due.dims, due.rank * sizeof(int64_t)))
          return {"an output's type or shape is not what the model gives",
                  "`wherry inspect` lists the model's outputs", Cause::Input};
        dense_[i] = given.data;
      }
      if (!state)
        call_.outputs[i] = dense_[i];
    }
    return {};
  }

  const wherry_firmware& board_;
  const wherry_firmware_method* method_;
  Pool pool_;
  PoolMemory memory_;
  State* states_ = nullptr;
  bool keeps_ = false, ran_ = false, ownsOutputs_ = false;
  wherry_call call_ = {};
  size_t grownArenaBytes_ = 0; ///< So that a second call on the same data does not start again.
  int64_t* dims_ = nullptr;
  void** pointers_ = nullptr;
  /// For each output, the tensor that the client sees, unless that is in a state or the arena.
  void** dense_ = nullptr;
  void* arena_ = nullptr;
};

} // namespace
} // namespace wherry::server

void wherry_serve_firmware(const wherry_firmware* firmware) {
  wherry::server::FramedChannel channel(*firmware);
  wherry::server::LinkedMachine machine(*firmware);
  for (;;) {
    channel.beginSession();
    serve(channel, machine);
  }
}

void wherry_report_fault(void (*send)(uint8_t), const char* text) {
  using namespace wherry::server;
  size_t length = textLength(text);
  sendFrame(send, {FrameKind::Fault, 0, 0, reinterpret_cast<const uint8_t*>(text),
                   length < kFramePayload ? length : kFramePayload});
}
