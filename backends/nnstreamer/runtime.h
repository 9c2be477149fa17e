#pragma once

#include <mutex>

#include "backends/module.h"
#include "backends/vendor/library.h"
#include "backends/vendor/owner_thread.h"
#include "proto/nnstreamer/abi.h"

namespace nnmux::nnstreamer {

// The libnnstreamer-single.so of this worker: NNStreamer's, or else the stand-in. Thread-safe.
class Runtime {
 public:
  static absl::StatusOr<std::unique_ptr<Runtime>> Open(const ModuleEnvironment& environment);

  const DeviceInfo& device() const { return device_; }
  // For background runs. Under their own thread's SCHED_IDLE, a sub-plugin would starve while other
  // classes wait for it, and so for good would any threads that it started.
  vendor::OwnerThread& ordinary_thread() const { return ordinary_thread_; }

  // Loads a sub-plugin, for good.
  absl::StatusOr<const nns_framework*> Find(const std::string& name) const;
  // What the sub-plugin that registered as `name` says of its custom properties.
  Properties CustomProperties(const std::string& name) const;
  // Call it before a sub-plugin is given a shared key.
  absl::Status PrepareSharedModels() const;

 private:
  Runtime(vendor::Library library, bool is_stand_in)
      : library_(std::move(library)), is_stand_in_(is_stand_in) {}

  vendor::Library library_;
  const bool is_stand_in_;
  DeviceInfo device_;
  const nns_framework* (*find_)(const char* name) = nullptr;
  // NNStreamer reads its configuration with no lock.
  mutable std::mutex mutex_;
  mutable void* table_keeper_ = nullptr;
  mutable vendor::OwnerThread ordinary_thread_;
};

}  // namespace nnmux::nnstreamer
