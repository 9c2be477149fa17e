// One node of an RKNN custom operator, through its callbacks.
#pragma once

#include "backends/ops/gpu.h"
#include "backends/ops/host.h"
#include "backends/ops/rknn/stand_in/services.h"
#include "backends/rknn/plugin.h"

namespace nnmux::ops {

struct RknnOptions {
  bool keeps_integers = false;
  bool quotes_strings = false;
  const Gpu* gpu = nullptr;  // For the GPU target.
};

// Calls `init`. UNIMPLEMENTED if that asks for the built-in operator. `plugin` must outlive it.
absl::StatusOr<std::unique_ptr<NodeInstance>> MakeRknnNode(const rknn::Plugin& plugin,
                                                           const RknnOptions& options,
                                                           const Node& node, const PluginNode& spec,
                                                           const OpCall& call);

// What those nodes' plugins may call.
const RknnServices& RknnNodeServices();

}  // namespace nnmux::ops
