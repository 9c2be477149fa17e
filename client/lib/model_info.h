#pragma once

#include <deque>
#include <string>
#include <vector>

#include "nnmux/nnmux.h"

namespace nnmux::client {

// Owns an nnmux_model_info and all that it points at.
class ModelInfo {
 public:
  ModelInfo(const std::string& format, const std::string& device, const std::string& digest,
            uint64_t weight_bytes)
      : info_{Keep(format), Keep(device), Keep(digest), weight_bytes} {}
  ModelInfo(const ModelInfo&) = delete;
  ModelInfo& operator=(const ModelInfo&) = delete;

  // A copy that lives as long as this.
  const char* Keep(const std::string& text) { return strings_.emplace_back(text).c_str(); }

  void AddInput(const nnmux_port& port) {
    inputs_.push_back(&ports_.emplace_back(port));
    info_.inputs = inputs_.data();
    info_.input_count = inputs_.size();
  }
  void AddOutput(const nnmux_port& port) {
    outputs_.push_back(&ports_.emplace_back(port));
    info_.outputs = outputs_.data();
    info_.output_count = outputs_.size();
  }
  void AddMetadata(const std::string& key, const std::string& value) {
    keys_.push_back(Keep(key));
    values_.push_back(Keep(value));
    info_.metadata_keys = keys_.data();
    info_.metadata_values = values_.data();
    info_.metadata_count = keys_.size();
  }

  const nnmux_model_info& get() const { return info_; }

 private:
  std::deque<std::string> strings_;
  std::deque<nnmux_port> ports_;
  std::vector<const nnmux_port*> inputs_;
  std::vector<const nnmux_port*> outputs_;
  std::vector<const char*> keys_;
  std::vector<const char*> values_;
  nnmux_model_info info_;
};

}  // namespace nnmux::client
