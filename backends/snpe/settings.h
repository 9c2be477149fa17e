// The settings of the backend and of each model. docs/snpe.md describes them.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "backends/snpe/api.h"

namespace nnmux::snpe {

using TextSettings = std::map<std::string, std::string>;

// The backend's settings give the defaults of these.
struct ModelSettings {
  enum class Resizable { kNone, kBatch, kAll };

  // A copy with a model's own settings.
  absl::StatusOr<ModelSettings> With(const TextSettings& given) const;

  std::vector<Processor> runtimes = {Processor::kDsp, Processor::kGpu, Processor::kCpu};
  int32_t profile = 0;
  Resizable resizable = Resizable::kBatch;
  bool native_inputs = false;
  bool native_outputs = false;
  bool init_cache = true;
  bool map_dma_bufs = true;
  uint32_t timeout_ms = 0;
  std::vector<std::string> inputs;
  std::vector<std::string> outputs;
};

struct Settings {
  static absl::StatusOr<Settings> Parse(TextSettings given);

  std::string library = "libSNPE.so";
  bool unsigned_pd = true;
  std::string platform_options;
  ModelSettings models;
};

// As the settings spell them.
std::string Names(std::span<const Processor> processors);
std::string_view ProfileName(int32_t profile);

}  // namespace nnmux::snpe
