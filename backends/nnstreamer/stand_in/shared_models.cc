// The table through which instances of a sub-plugin share one loaded model.
#include <map>
#include <mutex>
#include <set>
#include <string>

#include "backends/nnstreamer/stand_in/exports.h"

namespace nnmux::nnstreamer {
namespace {

struct Shared {
  void* model;
  std::set<void*> users;
};

std::mutex mutex;
std::map<std::string, Shared> table;

Shared* Find(const char* key) {
  const auto entry = key != nullptr ? table.find(key) : table.end();
  return entry == table.end() ? nullptr : &entry->second;
}

}  // namespace

NNS_EXPORT void* nnstreamer_filter_shared_model_get(void* user, const char* key) {
  const std::lock_guard lock(mutex);
  Shared* const shared = Find(key);
  if (shared == nullptr) return nullptr;
  shared->users.insert(user);
  return shared->model;
}

// Null if the key is taken.
NNS_EXPORT void* nnstreamer_filter_shared_model_insert_and_get(void* user, char* key, void* model) {
  if (user == nullptr || key == nullptr || model == nullptr) return nullptr;
  const std::lock_guard lock(mutex);
  return table.try_emplace(key, Shared{model, {user}}).second ? model : nullptr;
}

NNS_EXPORT int nnstreamer_filter_shared_model_remove(void* user, const char* key,
                                                     void (*destroy)(void* model)) {
  const std::lock_guard lock(mutex);
  Shared* const shared = Find(key);
  if (shared == nullptr) return 0;
  shared->users.erase(user);
  if (shared->users.empty()) {
    if (destroy != nullptr) destroy(shared->model);
    table.erase(key);
  }
  return 1;
}

NNS_EXPORT void nnstreamer_filter_shared_model_replace(void* /*user*/, const char* key, void* model,
                                                       void (*move)(void* user, void* model),
                                                       void (*destroy)(void* model)) {
  const std::lock_guard lock(mutex);
  Shared* const shared = Find(key);
  if (shared == nullptr) return;
  for (void* const user : shared->users) move(user, model);
  destroy(shared->model);
  shared->model = model;
}

}  // namespace nnmux::nnstreamer
