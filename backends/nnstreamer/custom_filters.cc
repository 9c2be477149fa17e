#include "backends/nnstreamer/custom_filters.h"

#include <dlfcn.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <mutex>

#include "base/files.h"

namespace nnmux::nnstreamer {
namespace {

struct Library {
  size_t content;  // A hash of its file.
  void* handle;
};

// NNStreamer never unloads a custom filter, so one may leave threads and handlers behind, as may
// the libraries that it needs. Each load and wake has a new path, and must not add another copy.
class Libraries {
 public:
  // The handle is null if dlopen() fails.
  Library Take(const char* path) {
    const std::string bytes = ReadFile(path).value_or("");
    const size_t content = std::hash<std::string_view>()(bytes);
    std::unique_lock lock(mutex_);
    if (!bytes.empty()) {
      if (const auto idle = idle_.extract(content)) return {content, idle.mapped()};
    }
    lock.unlock();
    return {content, dlopen(path, RTLD_NOW)};
  }

  void PutBack(const Library& library) {
    const std::lock_guard lock(mutex_);
    idle_.emplace(library.content, library.handle);
  }

 private:
  std::mutex mutex_;
  std::multimap<size_t, void*> idle_;
};

Libraries libraries;

struct Instance {
  Library library;
  const nns_custom_filter* filter;
  void* state;
};

Instance& Of(void** instance) { return *static_cast<Instance*>(*instance); }

// Null if there is none.
const char* FaultOf(const nns_custom_filter& filter) {
  if (!filter.get_inputs == !filter.set_inputs || !filter.get_outputs == !filter.set_inputs) {
    return "it must have either getInputDim and getOutputDim, or setInputDim";
  }
  if (!filter.invoke == !filter.allocate_and_invoke) {
    return "it must have either invoke or allocate_invoke";
  }
  return nullptr;
}

void Close(const nns_properties* properties, void** instance) {
  const Instance& opened = Of(instance);
  if (opened.filter->exit != nullptr) opened.filter->exit(opened.state, properties);
  libraries.PutBack(opened.library);
  delete &opened;
  *instance = nullptr;
}

int Open(const nns_properties* properties, void** instance) {
  const auto refuse = [](const char* fault) {
    std::fprintf(stderr, "custom filter: %s\n", fault);
    return -EINVAL;
  };
  if (properties->file_count != 1) return refuse("its model must be one file");
  const Library library = libraries.Take(properties->files[0]);
  if (library.handle == nullptr) return refuse(dlerror());
  auto* const symbol = static_cast<nns_custom_filter**>(dlsym(library.handle, "NNStreamer_custom"));
  if (symbol == nullptr || *symbol == nullptr || (*symbol)->init == nullptr) {
    libraries.PutBack(library);
    return refuse("it must export NNStreamer_custom, with an initfunc");
  }
  *instance = new Instance{library, *symbol, (*symbol)->init(properties)};
  // Only now, since `init` may fill in the rest.
  if (const char* const fault = FaultOf(*Of(instance).filter)) {
    Close(properties, instance);
    return refuse(fault);
  }
  return 0;
}

template <auto kMember, typename... Arguments>
int Forward(const nns_properties* properties, void** instance, Arguments... arguments) {
  const auto function = Of(instance).filter->*kMember;
  return function ? function(Of(instance).state, properties, arguments...) : -ENOENT;
}

int Invoke(const nns_properties* properties, void** instance, const nns_memory* inputs,
           nns_memory* outputs) {
  const nns_custom_filter& filter = *Of(instance).filter;
  return (filter.invoke ? filter.invoke : filter.allocate_and_invoke)(Of(instance).state,
                                                                      properties, inputs, outputs);
}

void Destroy(void** instance, void* output) {
  const nns_custom_filter& filter = *Of(instance).filter;
  (filter.allocate_and_invoke && filter.destroy ? filter.destroy : std::free)(output);
}

int CheckAvailability(nns_hw hw) { return hw == NNS_HW_AUTO || hw == NNS_HW_DEFAULT ? 0 : -ENOENT; }
int CheckAllocates(void** instance) { return Of(instance).filter->invoke ? -EINVAL : 0; }

}  // namespace

constinit const nns_framework kCustomFramework = {
    .version = NNS_API_V0,
    .open = Open,
    .close = Close,
    .v0 = {.name = "custom",
           .allocates_outputs = 1,
           .invoke = Invoke,
           .get_inputs = Forward<&nns_custom_filter::get_inputs>,
           .get_outputs = Forward<&nns_custom_filter::get_outputs>,
           .set_inputs = Forward<&nns_custom_filter::set_inputs>,
           .destroy = Destroy,
           .check_availability = CheckAvailability,
           .check_allocates = CheckAllocates}};

}  // namespace nnmux::nnstreamer
