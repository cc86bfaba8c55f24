#include "runtime/manifest.h"

#include "runtime/element_type.h"
#include "runtime/platform/platform.h"
#include "runtime/tensor_check.h"

namespace wherry::runtime {
namespace {

/// Of states, and of functions.
constexpr size_t kMostNotes = 4096;

/// Hands out the parts of one allocation. Without memory, it only measures them.
struct Carver {
  char* memory = nullptr;
  uint64_t bytes = 0;

  template <typename T>
  T* take(uint64_t count) {
    uint64_t at = roundUp(bytes, 8);
    bytes = at + count * sizeof(T); // NOLINT(bugprone-sizeof-expression): T may be a pointer.
    return memory ? reinterpret_cast<T*>(memory + at) : nullptr;
  }

  /// With a zero byte after it.
  Bytes copy(Bytes from) {
    char* to = take<char>(uint64_t{from.size} + 1);
    if (to && from.size)
      __builtin_memcpy(to, from.data, from.size);
    return {to, from.size};
  }
};

/// Lays out the module, its tables, and its own copies of the notes and of its name.
wherry_module* layOut(Carver& carver, const ElfFile& elf, Bytes note, const char* name) {
  auto manifest = note.read<wherry_manifest>(0);
  uint64_t count = uint64_t{manifest.input_count} + manifest.output_count;
  size_t nameBytes = 0;
  while (name[nameBytes])
    ++nameBytes;
  wherry_module measured = {}, *module = carver.take<wherry_module>(1);
  wherry_module& m = module ? *module : measured;
  m.dims = carver.take<int64_t>(count * WHERRY_MAX_RANK);
  m.tensors = carver.take<wherry_tensor_info>(count);
  m.manifest = reinterpret_cast<const wherry_manifest*>(carver.copy(note).data);
  m.manifestBytes = note.size;
  m.name = carver.copy({name, nameBytes}).data;

  m.states = carver.take<StateInfo>(m.stateCount = elf.noteCount(WHERRY_NOTE_STATE));
  for (size_t at = 0; at < m.stateCount; ++at) {
    Bytes state = elf.note(WHERRY_NOTE_STATE, at);
    constexpr size_t kHead = sizeof(wherry_manifest_state);
    Bytes first = carver.copy(state.part(kHead, state.size - kHead));
    if (m.states)
      m.states[at] = {state.read<wherry_manifest_state>(0), first};
  }
  m.functions = carver.take<const char*>(m.functionCount = elf.noteCount(WHERRY_NOTE_FUNCTION));
  for (size_t at = 0; at < m.functionCount; ++at) {
    Bytes function = carver.copy(elf.note(WHERRY_NOTE_FUNCTION, at));
    if (m.functions)
      m.functions[at] = function.data;
  }
  return module;
}

wherry_status readTensors(wherry_module& module, Report& report) {
  Bytes note = {reinterpret_cast<const char*>(module.manifest), module.manifestBytes};
  for (size_t index = 0; index < module.tensorCount(); ++index) {
    auto entry = note.read<wherry_manifest_tensor>(module.manifest->tensors +
                                                   index * sizeof(wherry_manifest_tensor));
    wherry_tensor_info& tensor = module.tensors[index];
    tensor = {.name = note.text(entry.name),
              .dtype = toDlpack(entry.type),
              .ndim = static_cast<int32_t>(entry.rank),
              .shape = module.dims + module.dimCount,
              .shape_text = note.text(entry.shape_text)};
    if (!tensor.name || !tensor.shape_text || !tensor.dtype.bits || entry.rank > WHERRY_MAX_RANK ||
        !note.holds(entry.dims, entry.rank * sizeof(int64_t)))
      return report.damaged("a tensor in its manifest is malformed");
    for (size_t axis = 0; axis < entry.rank; ++axis) {
      auto dim = note.read<int64_t>(entry.dims + axis * sizeof(int64_t));
      if (dim < -1)
        return report.damaged("a tensor in its manifest has a negative size");
      module.dims[module.dimCount++] = dim;
    }
  }
  return WHERRY_OK;
}

bool isSound(const StateInfo& state, const wherry_module& module) {
  if (state.ends.input >= module.inputCount() || state.ends.output >= module.outputCount())
    return false;
  const wherry_tensor_info& input = module.tensors[state.ends.input];
  int64_t dims[WHERRY_MAX_RANK];
  for (int32_t axis = 0; axis < input.ndim; ++axis) {
    dims[axis] = state.ends.dims[axis];
    if (-1 - dims[axis] >= static_cast<int64_t>(module.firstDim(module.inputCount())))
      return false;
  }
  size_t bytes = 0;
  return !state.first.size ||
         (tensorBytes(input.dtype, {dims, static_cast<size_t>(input.ndim)}, bytes) &&
          bytes == state.first.size);
}

} // namespace

wherry_status checkFormat(Bytes note, Report& report) {
  auto version = note.read<uint32_t>(0);
  if (version > WHERRY_NEWEST_FORMAT_VERSION) {
    report.hint.add("use the runtime of the release that compiled it: wherry sdk -t ",
                    wherry_this_device()->target, " -o DIR");
    return report.fail(WHERRY_ERROR_FORMAT, report.subject, " has format version ", version,
                       ", and this runtime reads up to ", WHERRY_NEWEST_FORMAT_VERSION);
  }
  auto manifest = note.read<wherry_manifest>(0);
  uint64_t tensorCount = uint64_t{manifest.input_count} + manifest.output_count;
  if (!version || manifest.size < sizeof manifest || !note.text(manifest.target) ||
      !note.text(manifest.arch) || !note.text(manifest.abi) || !note.text(manifest.features) ||
      !note.holds(manifest.tensors, tensorCount * sizeof(wherry_manifest_tensor)))
    return report.damaged("its manifest is malformed");
  return WHERRY_OK;
}

Needs needsOf(const ElfFile& elf, Bytes note) {
  auto manifest = note.read<wherry_manifest>(0);
  return {.target = note.text(manifest.target),
          .arch = note.text(manifest.arch),
          .abi = note.text(manifest.abi),
          .features = note.text(manifest.features),
          .vectorBits = manifest.vector_bits,
          .elfBits = elf.bits()};
}

wherry_status readManifest(const ElfFile& elf, Bytes note, wherry_module*& module, Report& report) {
  if (elf.note(WHERRY_NOTE_STATE, kMostNotes).data ||
      elf.note(WHERRY_NOTE_FUNCTION, kMostNotes).data)
    return report.damaged("it has too many notes");
  Carver measure;
  layOut(measure, elf, note, report.subject.text);
  Carver carver = {static_cast<char*>(
      measure.bytes <= SIZE_MAX ? platform::allocatePages(measure.bytes) : nullptr)};
  if (!carver.memory)
    return report.outOfMemory(measure.bytes);
  module = layOut(carver, elf, note, report.subject.text);
  module->allocatedBytes = carver.bytes;
  module->references = 1;
  module->target = reinterpret_cast<const char*>(module->manifest) + module->manifest->target;
  WHERRY_TRY(readTensors(*module, report));
  for (size_t at = 0; at < module->stateCount; ++at)
    if (!isSound(module->states[at], *module))
      return report.damaged("the note of a state is malformed");
  return WHERRY_OK;
}

} // namespace wherry::runtime
