// The configuration's settings for the OpenCL backend. docs/opencl.md describes each.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "base/status.h"

namespace nnmux::opencl {

struct Settings {
  static absl::StatusOr<Settings> Parse(const std::map<std::string, std::string>& given);

  std::string library;
  std::string platform;
  std::string device;
  std::string method;
  std::optional<int64_t> tune_ms;
  // An urgent request waits for two slices at most. Each costs a flush and a wake-up, some 50 µs.
  int64_t slice_us = 1000;
  bool import_dma_bufs = true;
};

}  // namespace nnmux::opencl
