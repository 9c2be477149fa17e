#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/ops/udo/abi.h"
#include "backends/vendor/library.h"
#include "exec/inheriting_mutex.h"

namespace nnmux::ops::udo {

// A library that implements a package's operators on one core, until its termination.
class Implementation {
 public:
  // Only a DSP library exports this.
  static constexpr char kQuery[] = "SnpeUdo_queryOperation";

  Implementation(vendor::Library library, SnpeUdo_CoreType_t core)
      : library_(std::move(library)), core_(core) {}
  ~Implementation();

  // Finds the functions that the library must have, whatever its operators.
  absl::Status Resolve();
  // A DSP library answers this before it is initialised, and others only afterwards.
  absl::StatusOr<SnpeUdo_LibVersion_t> AskVersion() const { return ReadVersion(*get_version_); }
  // The library keeps `infrastructure`. It may be tried again if it fails.
  absl::Status Initialise(std::shared_ptr<void> infrastructure);
  // Sets `version` and `operators`.
  absl::Status ReadInfo();

  // On the DSP they may be in a udo_func_package_t that is exported as `package_symbol`.
  absl::StatusOr<udo_func_package_t> FindFunctions(const std::string& package_symbol) const;

  SnpeUdo_CoreType_t core() const { return core_; }

  SnpeUdo_LibVersion_t version{};
  std::vector<std::string> operators;

  // Held round every call but an execution, as libraries keep unguarded lists of their objects.
  // HexNN executes one graph at a time, so on the DSP an execution holds it too.
  InheritingMutex mutex;
  // A library may give the same factory several times, and expects it to be released once.
  std::map<SnpeUdo_OpFactory_t, int> factory_uses;

 private:
  vendor::Library library_;
  const SnpeUdo_CoreType_t core_;
  SnpeUdo_ErrorType_t (*initialise_)(void*) = nullptr;
  SnpeUdo_ErrorType_t (*terminate_)() = nullptr;
  SnpeUdo_ErrorType_t (*get_info_)(SnpeUdo_ImpInfo_t**) = nullptr;
  GetVersionFunction* get_version_ = nullptr;
  std::shared_ptr<void> infrastructure_;
  bool is_initialised_ = false;
};

// A plugin's factory and operation for one node. What they were given must outlive them.
class Operation {
 public:
  Operation(std::shared_ptr<Implementation> library, const udo_func_package_t& functions)
      : library_(std::move(library)), functions_(functions) {}
  Operation(const Operation&) = delete;
  Operation& operator=(const Operation&) = delete;
  ~Operation();

  absl::Status Create(const SnpeUdo_OpDefinition_t& definition, void* factory_infrastructure,
                      void* operation_infrastructure);
  absl::Status Execute() const;

 private:
  const std::shared_ptr<Implementation> library_;
  const udo_func_package_t functions_;
  SnpeUdo_OpFactory_t factory_ = nullptr;
  SnpeUdo_Operation_t operation_ = nullptr;
};

}  // namespace nnmux::ops::udo
