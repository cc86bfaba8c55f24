// Loading a module: the choice among its variants, and the chain that they make.
#include "runtime/drivers/driver.h"
#include "runtime/drivers/fastrpc/program.h"
#include "runtime/format/checksum.h"
#include "runtime/format/manifest.h"
#include "runtime/module.h"
#include "runtime/platform/platform.h"

namespace wherry::runtime {
namespace {

bool isWholeModule(Bytes part) { return part.read<char>(0) == '\177'; }

size_t endOfVariant(const ModuleFile& file, size_t begin) {
  size_t end = begin + 1;
  while (end < file.partCount() && file.variantOf(end) == file.variantOf(begin))
    ++end;
  return end;
}

/// Whether or not this succeeds, `first` is the caller's to release.
wherry_status readMethods(const ModuleFile& file, size_t begin, wherry_module*& first,
                          Report& report) {
  wherry_module** link = &first;
  for (size_t part = begin, end = endOfVariant(file, begin); part < end; ++part) {
    WHERRY_TRY(readManifest(file.part(part), *link, report));
    wherry_module& method = **link;
    method.first = first;
    method.number = part - begin;
    if (!haveSameStates(*first, method))
      return report.damaged("its methods have different states");
    link = &method.next;
  }
  return WHERRY_OK;
}

bool haveSameMethods(const wherry_module* left, const wherry_module* right) {
  for (; left && right; left = left->next, right = right->next)
    if (left->inputCount() != right->inputCount() || left->outputCount() != right->outputCount() ||
        left->stateCount() != right->stateCount())
      return false;
  return !left && !right;
}

wherry_status refuseForeign(const ModuleFile& file, Report& report) {
  Bytes manifest = file.part(file.partCount() - 1);
  const char* target = manifest.text(manifest.read<wherry_manifest>(0).target);
  const wherry_device_info& device = *wherry_this_device();
  report.hint.add("wherry compile MODEL -t ", device.target);
  return report.fail(WHERRY_ERROR_INCOMPATIBLE, report.subject, " cannot run on this device",
                     "\n  the module is for   ", target ? target : "another system", ", and is ",
                     file.foreignKind(), "\n  the device is       ", device.target, ", under ",
                     device.system);
}

/// Builds a chain of variants, from the best that can run here to one that needs no driver.
class Chain {
public:
  wherry_module* first = nullptr;

  bool isComplete() const { return last_ && !needsDriver(*last_); }

  /// Adds the variant that starts at this part.
  wherry_status add(const ModuleFile& file, size_t begin, Report& report) {
    ModuleFile inner;
    bool nested = isWholeModule(file.part(begin));
    if (nested)
      WHERRY_TRY(inner.open(file.part(begin), report));
    if (inner.foreignKind())
      return refuseForeign(inner, report);
    wherry_module* variant = nullptr;
    if (wherry_status status = load(nested ? inner : file, nested ? 0 : begin, variant, report)) {
      wherry_module_release(variant);
      return status;
    }
    if (!variant->dsp && owner_) {
      variant->image = owner_->image;
      owner_->image = {};
    }
    if (!variant->dsp)
      owner_ = variant;
    if (file.linked())
      variant->attachments = file.attachments();
    else if (Bytes all = file.attachments(); all.size && !nested)
      variant->attachments = {variant->dsp ? static_cast<const char*>(variant->dsp->file.data) +
                                                 (all.data - file.object().bytes().data)
                                           : variant->image.base + file.attachmentsAddress(),
                              all.size};
    variant->checksum = file.checksum();
    if (!variant->checksum && needsDriver(*variant))
      variant->checksum = Checksum().add(file.description()).add(file.part(begin)).value();
    last_ = (last_ ? last_->fallback : first) = variant;
    return WHERRY_OK;
  }

private:
  wherry_status load(const ModuleFile& file, size_t begin, wherry_module*& variant,
                     Report& report) const {
    WHERRY_TRY(readMethods(file, begin, variant, report));
    Needs needs = needsOf(file.object(), *variant);
    const wherry_linked_module* linked = file.linked();
    if (linked) {
      needs.elfBits = 8 * sizeof(void*);
      variant->image.mapsWeights = true;
    }
    bool forDsp = equal(needs.arch, "hexagon") && !equal(thisCpu().arch, "hexagon");
    if (!forDsp)
      WHERRY_TRY(checkNeeds(needs, report));
    if (first && !haveSameMethods(first, variant))
      return report.damaged("its variants have different tensors");
    if (forDsp)
      WHERRY_TRY(fastrpc::openProgram(file.object().bytes(), needs, variant->dsp, report));
    else if (!owner_ && !linked)
      WHERRY_TRY(loadImage(file, variant->image, report));
    for (wherry_module* method = variant; method; method = method->next) {
      method->dsp = variant->dsp;
      if (size_t at = 2 * (begin + method->number); linked)
        method->entries = {linked->entries[at], linked->entries[at + 1]};
      else if (!forDsp)
        WHERRY_TRY(findEntries(file.object(), (owner_ ? owner_ : variant)->image,
                               method->text(method->manifest->suffix), method->entries, report));
    }
    return WHERRY_OK;
  }

  wherry_module *last_ = nullptr, *owner_ = nullptr;
};

wherry_status loadModule(const ModuleFile& file, wherry_module** result, Report& report) {
  if (file.foreignKind())
    return refuseForeign(file, report);
  Chain chain;
  wherry_error error, ofDsp = {};
  wherry_status status = WHERRY_OK;
  for (size_t part = 0; part < file.partCount() && !chain.isComplete();
       part = endOfVariant(file, part)) {
    Report attempt(&error, report.subject.text);
    status = chain.add(file, part, attempt);
    if (status != WHERRY_OK && isWholeModule(file.part(part)))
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

wherry_status loadPath(const char* path, ModuleFile::Promise promise, wherry_module** module,
                       wherry_error* error) {
  Report report(error, path);
  if (!path || !module)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the path or the place for the module is null");
  *module = nullptr;
  ModuleFile file(promise);
  WHERRY_TRY(file.open(path, report));
  return loadModule(file, module, report);
}

wherry_status loadPart(int descriptor, uint64_t offset, uint64_t size, const char* name,
                       ModuleFile::Promise promise, wherry_module** module, wherry_error* error) {
  Report report(error, name);
  if (descriptor < 0 || !module)
    return report.fail(WHERRY_ERROR_ARGUMENT,
                       "the descriptor is negative, or the place for the module is null");
  *module = nullptr;
  ModuleFile file(promise);
  WHERRY_TRY(file.open(descriptor, offset, size, report));
  return loadModule(file, module, report);
}

} // namespace
} // namespace wherry::runtime

namespace runtime = wherry::runtime;

wherry_status wherry_module_load(const char* path, wherry_module** module, wherry_error* error) {
  return runtime::loadPath(path, runtime::ModuleFile::kMayChange, module, error);
}

wherry_status wherry_module_map(const char* path, wherry_module** module, wherry_error* error) {
  return runtime::loadPath(path, runtime::ModuleFile::kStaysAsItIs, module, error);
}

wherry_status wherry_module_load_memory(const void* bytes, size_t size, const char* name,
                                        wherry_module** module, wherry_error* error) {
  runtime::Report report(error, name);
  if ((!bytes && size) || !module)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the bytes or the place for the module is null");
  *module = nullptr;
  runtime::ModuleFile file;
  WHERRY_TRY(file.open({static_cast<const char*>(bytes), size}, report));
  return runtime::loadModule(file, module, report);
}

wherry_status wherry_module_load_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                            const char* name, wherry_module** module,
                                            wherry_error* error) {
  return runtime::loadPart(descriptor, offset, size, name, runtime::ModuleFile::kMayChange, module,
                           error);
}

wherry_status wherry_module_map_descriptor(int descriptor, uint64_t offset, uint64_t size,
                                           const char* name, wherry_module** module,
                                           wherry_error* error) {
  return runtime::loadPart(descriptor, offset, size, name, runtime::ModuleFile::kStaysAsItIs,
                           module, error);
}

int32_t wherry_module_is_mapped(const wherry_module* module) {
  for (module = module->first; module; module = module->fallback)
    if (module->image.mapsWeights)
      return 1;
  return 0;
}

wherry_status wherry_module_open(const wherry_linked_module* linked, wherry_module** module,
                                 wherry_error* error) {
  runtime::Report report(error, "linked module");
  if (!linked || !module)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the linked module or the place for it is null");
  *module = nullptr;
  runtime::ModuleFile file;
  WHERRY_TRY(file.open(*linked, report));
  return runtime::loadModule(file, module, report);
}

void wherry_module_release(wherry_module* module) {
  module = module ? module->first : nullptr;
  while (module && !__atomic_sub_fetch(&module->references, 1, __ATOMIC_ACQ_REL)) {
    wherry_module* fallback = module->fallback;
    unloadImage(module->image);
    wherry::fastrpc::closeProgram(module->dsp);
    for (wherry_module* next = nullptr; module; module = next) {
      next = module->next;
      wherry::platform::freePages(module, module->allocatedBytes);
    }
    module = fallback;
  }
}

wherry_status wherry_read_description(const void* bytes, size_t size, const char* name,
                                      const char** json, size_t* json_size, wherry_error* error) {
  runtime::Report report(error, name);
  if ((!bytes && size) || !json || !json_size)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the bytes or the place for the description is null");
  runtime::ModuleFile file;
  WHERRY_TRY(file.open({static_cast<const char*>(bytes), size}, report));
  *json = file.description().data;
  *json_size = file.description().size;
  return *json ? WHERRY_OK : report.damaged("its description is missing");
}

const void* wherry_module_attachment(const wherry_module* module, const char* name, size_t* size) {
  runtime::Bytes found;
  for (module = module->first; module && !found.data; module = module->fallback)
    found = runtime::findAttachment(module->attachments, name);
  *size = found.size;
  return found.data;
}

wherry_status wherry_read_attachment(const void* bytes, size_t size, const char* name,
                                     const char* attachment, const void** data, size_t* data_size,
                                     wherry_error* error) {
  runtime::Report report(error, name);
  if ((!bytes && size) || !attachment || !data || !data_size)
    return report.fail(WHERRY_ERROR_ARGUMENT, "the bytes or the place for the attachment is null");
  runtime::ModuleFile file;
  WHERRY_TRY(file.open({static_cast<const char*>(bytes), size}, report));
  runtime::Bytes found = runtime::findAttachment(file.attachments(), attachment);
  *data = found.data;
  *data_size = found.size;
  return WHERRY_OK;
}
