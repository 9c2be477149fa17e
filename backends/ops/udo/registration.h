#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "backends/ops/udo/settings.h"
#include "backends/vendor/library.h"

namespace nnmux::ops::udo {

struct RegisteredOperator {
  std::string type;
  SnpeUdo_Bitmask_t cores = 0;
  std::vector<DeclaredParameter> parameters;
};

// A package's registration library, from its initialisation to its termination. Thread-safe.
class Registration {
 public:
  static absl::StatusOr<std::shared_ptr<const Registration>> Open(vendor::Library library,
                                                                  const Settings& settings);
  ~Registration();

  // UNIMPLEMENTED if the library declines it.
  absl::Status Validate(SnpeUdo_OpDefinition_t& definition) const;

  SnpeUdo_LibVersion_t version{};
  std::map<SnpeUdo_CoreType_t, std::string> libraries;  // Their file names.
  std::vector<RegisteredOperator> operators;

 private:
  absl::Status Read(const SnpeUdo_RegInfo_t& info, const Settings& settings);

  SnpeUdo_ErrorType_t (*validate_)(SnpeUdo_OpDefinition_t*) = nullptr;
  SnpeUdo_ErrorType_t (*terminate_)() = nullptr;  // Set once it is initialised.
  mutable std::mutex mutex_;
};

}  // namespace nnmux::ops::udo
