#pragma once

#include "proto/nnstreamer/abi.h"

namespace nnmux::nnstreamer {

// The framework "custom", whose model is a shared library. It serves even where NNStreamer's own
// is there: that one makes a filter's symbols global and never unloads it, so a later filter, or a
// new version of the same, would call the first one's functions.
extern const nns_framework kCustomFramework;

}  // namespace nnmux::nnstreamer
