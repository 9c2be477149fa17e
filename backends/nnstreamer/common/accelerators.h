// NNStreamer's names for accelerators, and strings such as "true:npu,gpu,!cpu".
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "proto/nnstreamer/abi.h"

namespace nnmux::nnstreamer {

// Every device's name, each before any that it begins with.
std::vector<const char*> AcceleratorNames();

// NNS_HW_NONE and "none" for what is unknown.
nns_hw AcceleratorNamed(std::string_view name);
const char* AcceleratorName(nns_hw hw);

// What `text` asks for, of `offered`, "auto" and "default", in its order. Never empty: a null
// `text` gives NNS_HW_DEFAULT, one that does not begin with "true" NNS_HW_NONE, and one that has
// none of those names NNS_HW_AUTO.
std::vector<nns_hw> ParseAccelerators(const char* text, std::vector<const char*> offered);

}  // namespace nnmux::nnstreamer
