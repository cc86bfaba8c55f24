#include "runtime/module.h"

#include "runtime/device.h"
#include "runtime/drivers/fastrpc/program.h"
#include "runtime/element_type.h"
#include "runtime/platform/platform.h"

namespace wherry::runtime {
namespace {

wherry_status checkFormat(Bytes note, Report& report) {
  auto version = note.read<uint32_t>(0);
  if (version > WHERRY_GPU_FORMAT_VERSION) {
    report.hint.add("use the runtime of the release that compiled it: wherry sdk -t ",
                    wherry_this_device()->target, " -o DIR");
    return report.fail(WHERRY_ERROR_FORMAT, report.subject, " has format version ", version,
                       ", and this runtime reads up to ", WHERRY_GPU_FORMAT_VERSION);
  }
  auto manifest = note.read<wherry_manifest>(0);
  uint64_t tensorCount = uint64_t{manifest.input_count} + manifest.output_count;
  if (!version || manifest.size < sizeof manifest || !note.text(manifest.target) ||
      !note.text(manifest.arch) || !note.text(manifest.abi) || !note.text(manifest.features) ||
      !note.holds(manifest.tensors, tensorCount * sizeof(wherry_manifest_tensor)))
    return report.damaged("its manifest is malformed");
  return WHERRY_OK;
}

/// Finds the manifest, and checks all of it but the entries for tensors.
wherry_status openModule(Bytes bytes, ElfFile& elf, Bytes& note, Report& report) {
  WHERRY_TRY(elf.open(bytes, report));
  WHERRY_TRY(elf.findNote(WHERRY_NOTE_MANIFEST, note, report));
  return checkFormat(note, report);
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

/// Lays out the module, its tables, and its own copies of the note and of its name.
wherry_status allocateModule(Bytes note, wherry_module*& module, Report& report) {
  auto manifest = note.read<wherry_manifest>(0);
  uint64_t count = manifest.input_count + manifest.output_count;
  size_t nameBytes = 1;
  while (report.subject.text[nameBytes - 1])
    ++nameBytes;
  uint64_t dimsAt = roundUp(sizeof(wherry_module), 8);
  uint64_t tensorsAt = dimsAt + count * WHERRY_MAX_RANK * sizeof(int64_t);
  uint64_t noteAt = tensorsAt + count * sizeof(wherry_tensor_info);
  uint64_t nameAt = noteAt + note.size, bytes = nameAt + nameBytes;
  char* memory = bytes <= SIZE_MAX ? static_cast<char*>(platform::allocatePages(bytes)) : nullptr;
  if (!memory)
    return report.outOfMemory(bytes);

  __builtin_memcpy(memory + noteAt, note.data, note.size);
  __builtin_memcpy(memory + nameAt, report.subject.text, nameBytes);
  module = reinterpret_cast<wherry_module*>(memory);
  *module = {.allocatedBytes = static_cast<size_t>(bytes),
             .references = 1,
             .name = memory + nameAt,
             .target = memory + noteAt + manifest.target,
             .manifest = reinterpret_cast<const wherry_manifest*>(memory + noteAt),
             .manifestBytes = note.size,
             .tensors = reinterpret_cast<wherry_tensor_info*>(memory + tensorsAt),
             .dims = reinterpret_cast<int64_t*>(memory + dimsAt)};
  return WHERRY_OK;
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

wherry_status loadModule(Bytes bytes, int file, wherry_module** result, Report& report) {
  ElfFile elf;
  Bytes note;
  wherry_module* module = nullptr;
  WHERRY_TRY(openModule(bytes, elf, note, report));
  Needs needs = needsOf(elf, note);
  bool forDsp = equal(needs.arch, "hexagon") && !equal(thisCpu().arch, "hexagon");
  if (!forDsp)
    WHERRY_TRY(checkNeeds(needs, report));
  WHERRY_TRY(allocateModule(note, module, report));
  wherry_status status = readTensors(*module, report);
  if (status == WHERRY_OK)
    status = forDsp ? fastrpc::openProgram(elf, bytes, needs, module->dsp, report)
                    : loadImage(elf, file, module->image, report);
  if (status == WHERRY_OK)
    *result = module;
  else
    wherry_module_release(module);
  return status;
}

wherry_status cannotRead(const char* cause, Report& report) {
  return report.fail(WHERRY_ERROR_FILE, "cannot read ", report.subject, ": ", cause);
}

wherry_status loadFile(int file, wherry_module** result, Report& report) {
  int64_t size = platform::fileSize(file);
  if (size < 0)
    return cannotRead(platform::errorText(size), report);
  if (size == 0)
    return loadModule({}, -1, result, report);
  void* view =
      size <= PTRDIFF_MAX ? platform::mapFile(file, 0, size, platform::kRead, nullptr) : nullptr;
  if (!view)
    return cannotRead("it cannot be mapped into memory", report);
  wherry_status status =
      loadModule({static_cast<char*>(view), static_cast<size_t>(size)}, file, result, report);
  platform::unmapFile(view, size);
  return status;
}

wherry_status findTensor(const wherry_tensor_info* tensors, size_t count, const char* role,
                         const char* name, size_t* index, Report& report) {
  if (!name || !index)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the name or the place for the index is null");
  for (*index = 0; *index < count; ++*index)
    if (equal(tensors[*index].name, name))
      return WHERRY_OK;
  report.hint.add("it has ", count ? "" : "none");
  for (size_t other = 0; other < count; ++other)
    report.hint.add(other ? ", " : "", Quoted{tensors[other].name});
  return report.fail(WHERRY_ERROR_ARGUMENT, report.subject, " has no ", role, " named ",
                     Quoted{name});
}

} // namespace
} // namespace wherry::runtime

namespace platform = wherry::platform;
namespace runtime = wherry::runtime;

wherry_status wherry_module_load(const char* path, wherry_module** module, wherry_error* error) {
  runtime::Report report(error, path);
  if (!path || !module)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the path or the place for the module is null");
  *module = nullptr;
  long file = platform::openToRead(path);
  if (file < 0)
    return runtime::cannotRead(platform::errorText(file), report);
  wherry_status status = runtime::loadFile(file, module, report);
  platform::close(file);
  return status;
}

wherry_status wherry_module_load_memory(const void* bytes, size_t size, const char* name,
                                        wherry_module** module, wherry_error* error) {
  runtime::Report report(error, name);
  if ((!bytes && size) || !module)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the bytes or the place for the module is null");
  *module = nullptr;
  return runtime::loadModule({static_cast<const char*>(bytes), size}, -1, module, report);
}

void wherry_module_release(wherry_module* module) {
  if (!module || __atomic_sub_fetch(&module->references, 1, __ATOMIC_ACQ_REL))
    return;
  unloadImage(module->image);
  wherry::fastrpc::closeProgram(module->dsp);
  platform::freePages(module, module->allocatedBytes);
}

const char* wherry_module_target(const wherry_module* module) { return module->target; }

size_t wherry_module_input_count(const wherry_module* module) { return module->inputCount(); }

size_t wherry_module_output_count(const wherry_module* module) { return module->outputCount(); }

size_t wherry_module_layer_count(const wherry_module* module) {
  return module->manifest->layer_count;
}

const wherry_tensor_info* wherry_module_input(const wherry_module* module, size_t index) {
  return index < module->inputCount() ? module->tensors + index : nullptr;
}

const wherry_tensor_info* wherry_module_output(const wherry_module* module, size_t index) {
  return index < module->outputCount() ? module->tensors + module->inputCount() + index : nullptr;
}

wherry_status wherry_module_find_input(const wherry_module* module, const char* name, size_t* index,
                                       wherry_error* error) {
  runtime::Report report(error, module->name);
  return runtime::findTensor(module->tensors, module->inputCount(), "input", name, index, report);
}

wherry_status wherry_module_find_output(const wherry_module* module, const char* name,
                                        size_t* index, wherry_error* error) {
  runtime::Report report(error, module->name);
  return runtime::findTensor(module->tensors + module->inputCount(), module->outputCount(),
                             "output", name, index, report);
}

wherry_status wherry_read_description(const void* bytes, size_t size, const char* name,
                                      const char** json, size_t* json_size, wherry_error* error) {
  runtime::Report report(error, name);
  if ((!bytes && size) || !json || !json_size)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the bytes or the place for the description is null");
  runtime::ElfFile elf;
  runtime::Bytes note;
  WHERRY_TRY(runtime::openModule({static_cast<const char*>(bytes), size}, elf, note, report));
  WHERRY_TRY(elf.findNote(WHERRY_NOTE_DESCRIPTION, note, report));
  while (note.size && !note.data[note.size - 1])
    --note.size;
  *json = note.data;
  *json_size = note.size;
  return WHERRY_OK;
}
