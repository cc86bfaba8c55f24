#include "runtime/drivers/fastrpc/dsp/models.h"

#include "runtime/drivers/fastrpc/dsp/system.h"
#include "runtime/platform/platform.h"

namespace wherry::dsp {
namespace {

Model* models;
uint32_t namesUsed;

bool load(Model& model, const fastrpc::Argument& bytes, runtime::Text& cause) {
  char name[40];
  runtime::Text(name).add("libwherry_model", ++namesUsed, ".so");
  model.library = openBuffer(name, bytes.buffer.data, bytes.buffer.bytes, kBindNow);
  if (!model.library) {
    const char* why = loaderError ? loaderError() : nullptr;
    cause.add("its loader says: ", why ? why : "nothing");
    return false;
  }
  return true;
}

} // namespace

Model* acquireModel(uint64_t key, const fastrpc::Argument& bytes, runtime::Text& cause) {
  for (Model* model = models; model; model = model->next)
    if (model->key == key) {
      ++model->users;
      return model;
    }
  auto* model = static_cast<Model*>(platform::allocatePages(sizeof(Model)));
  if (!model) {
    cause.add("it is out of memory");
    return nullptr;
  }
  *model = {.key = key, .users = 1, .next = models};
  if (!load(*model, bytes, cause)) {
    platform::freePages(model, sizeof *model);
    return nullptr;
  }
  return models = model;
}

Entries findEntries(const Model& model, const char* suffix) {
  auto find = [&](const char* symbol) {
    char name[32];
    return reinterpret_cast<wherry_entry>(
        findSymbol(model.library, runtime::Text(name).add(symbol, suffix).text()));
  };
  return {find(WHERRY_PLAN_SYMBOL), find(WHERRY_RUN_SYMBOL), find(WHERRY_UNDO_SYMBOL)};
}

void releaseModel(Model* model) {
  if (!model || --model->users)
    return;
  Model** link = &models;
  while (*link != model)
    link = &(*link)->next;
  *link = model->next;
  closeLibrary(model->library);
  platform::freePages(model, sizeof *model);
}

} // namespace wherry::dsp
