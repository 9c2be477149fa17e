// The services of HexNN v2, for a DSP operator that has been built for the host.
#pragma once

#include <mutex>
#include <optional>
#include <vector>

#include "backends/ops/udo/node_data.h"

namespace nnmux::ops::udo {

// What SnpeUdo_initImplLibrary is given. API 1.3's table has no udoVtcmIsReal.
SnpeUdo_DspGlobalInfrastructure_t MakeInfrastructure(const SnpeUdo_Version_t& api, bool is_old);

// The state behind one operation's calls to that table.
class HexNnNode {
 public:
  HexNnNode(NodeData& data, const OperatorSettings& settings);
  HexNnNode(const HexNnNode&) = delete;
  HexNnNode& operator=(const HexNnNode&) = delete;

  absl::Status Allocate() { return vtcm_.Allocate(vtcm_bytes_); }
  size_t bytes() const { return vtcm_bytes_; }
  // What SnpeUdo_createOperation is given.
  void* handle() { return &own_handle_; }

  // These bracket an execution. End() adds to its `result` any service that was refused, and
  // requires each output's size to have been set.
  void Begin(Priority priority);
  absl::Status End(const absl::Status& result);

 private:
  friend struct HexNnServices;

  // On the DSP a worker thread's handle leads to VTCM, but not to the tensors.
  struct Handle {
    HexNnNode* node;
    bool is_workers;
  };

  // Notes the first reason, and returns what the service does.
  int Refuse(std::string reason);

  NodeData& data_;
  const uint32_t vtcm_bytes_;
  const uint32_t threads_;
  Handle own_handle_{this, false};
  Handle workers_handle_{this, true};
  VectorMemory vtcm_;
  std::optional<Priority> running_;  // The class of the execution in progress.
  std::vector<std::optional<int64_t>> output_bytes_;
  std::mutex refusal_mutex_;
  std::string refusal_;
};

}  // namespace nnmux::ops::udo
