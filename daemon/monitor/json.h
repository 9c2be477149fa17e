// What the daemon's reports share.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

namespace nnmux {

using Json = nlohmann::ordered_json;

inline double Microseconds(int64_t nanoseconds) { return static_cast<double>(nanoseconds) / 1e3; }

// Text that is not UTF-8 is mended, where dump() alone would throw.
inline std::string Dump(const Json& json) {
  return json.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace nnmux
