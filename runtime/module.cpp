#include "runtime/module.h"

#include "runtime/drivers/driver.h"
#include "runtime/drivers/fastrpc/program.h"
#include "runtime/manifest.h"
#include "runtime/platform/platform.h"

namespace wherry::runtime {
namespace {

/// No compiler writes more.
constexpr size_t kMostVariants = 64;

wherry_status openModule(Bytes bytes, ElfFile& elf, Bytes& note, Report& report) {
  WHERRY_TRY(elf.open(bytes, report));
  WHERRY_TRY(elf.findNote(WHERRY_NOTE_MANIFEST, note, report));
  return checkFormat(note, report);
}

/// Code for one target, in a file that may hold more.
struct Variant {
  Bytes bytes;
  int file;
  ElfFile elf;
  Bytes manifest;
  char suffix[8];
};

/// The one after the last of the notes is the file's own.
wherry_status openVariant(const Variant& whole, size_t number, Variant& variant, Report& report) {
  variant = whole;
  Bytes note = whole.elf.note(WHERRY_NOTE_VARIANT, number);
  if (!note.data)
    return WHERRY_OK;
  if (note.read<char>(0) == '\177') {
    variant = {note, -1};
    return openModule(note, variant.elf, variant.manifest, report);
  }
  variant.manifest = note;
  Text(variant.suffix).add(".", number);
  return checkFormat(note, report);
}

/// Builds a chain of modules, from the best variant that can run here to one that needs no driver.
class Chain {
public:
  wherry_module* first = nullptr;

  bool isComplete() const { return last_ && !needsDriver(*last_); }

  wherry_status add(const Variant& variant, Report& report) {
    wherry_module* module = nullptr;
    wherry_status status = load(variant, module, report);
    if (status != WHERRY_OK) {
      wherry_module_release(module);
      return status;
    }
    if (!module->dsp && !module->image.base) {
      module->image = owner_->image;
      owner_->image = {};
    }
    if (!module->dsp)
      owner_ = module;
    last_ = (last_ ? last_->fallback : first) = module;
    return WHERRY_OK;
  }

private:
  wherry_status load(const Variant& variant, wherry_module*& module, Report& report) const {
    Needs needs = needsOf(variant.elf, variant.manifest);
    bool forDsp = equal(needs.arch, "hexagon") && !equal(thisCpu().arch, "hexagon");
    if (!forDsp)
      WHERRY_TRY(checkNeeds(needs, report));
    WHERRY_TRY(readManifest(variant.elf, variant.manifest, module, report));
    if (first && (module->inputCount() != first->inputCount() ||
                  module->outputCount() != first->outputCount()))
      return report.damaged("its variants have different tensors");
    if (forDsp)
      return fastrpc::openProgram(variant.elf, variant.bytes, needs, module->dsp, report);
    if (!owner_)
      WHERRY_TRY(loadImage(variant.elf, variant.file, module->image, report));
    return findEntries(variant.elf, (owner_ ? owner_ : module)->image, variant.suffix,
                       module->entries, report);
  }

  wherry_module *last_ = nullptr, *owner_ = nullptr;
};

wherry_status loadModule(Bytes bytes, int file, wherry_module** result, Report& report) {
  Variant whole = {bytes, file}, variant = {};
  WHERRY_TRY(openModule(bytes, whole.elf, whole.manifest, report));
  if (whole.elf.note(WHERRY_NOTE_VARIANT, kMostVariants).data)
    return report.damaged("it has too many variants");
  Chain chain;
  wherry_error error, ofDsp = {};
  wherry_status status = WHERRY_OK;
  for (size_t number = 0, count = whole.elf.noteCount(WHERRY_NOTE_VARIANT);
       number <= count && !chain.isComplete(); ++number) {
    Report attempt(&error, report.subject.text);
    status = openVariant(whole, number, variant, attempt);
    if (status == WHERRY_OK)
      status = chain.add(variant, attempt);
    if (status != WHERRY_OK && variant.bytes.data != bytes.data)
      ofDsp = error;
    if (status != WHERRY_OK && !meansNoSuchDevice(status)) {
      wherry_module_release(chain.first);
      chain.first = nullptr;
      break;
    }
  }
  if (!chain.first) {
    report.hint.add(error.hint);
    return report.fail(status, error.message);
  }
  if (!chain.first->dsp)
    Text(chain.first->passedOver).add(ofDsp.message);
  *result = chain.first;
  return WHERRY_OK;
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
  while (module && !__atomic_sub_fetch(&module->references, 1, __ATOMIC_ACQ_REL)) {
    wherry_module* next = module->fallback;
    unloadImage(module->image);
    wherry::fastrpc::closeProgram(module->dsp);
    platform::freePages(module, module->allocatedBytes);
    module = next;
  }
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

int32_t wherry_module_is_state(const wherry_module* module, size_t input, size_t* output) {
  for (size_t at = 0; at < module->stateCount; ++at) {
    if (module->states[at].ends.input != input)
      continue;
    if (output)
      *output = module->states[at].ends.output;
    return 1;
  }
  return 0;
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
