// The faults that the soak mixes, all against one daemon.
#pragma once

#include "tests/stress/site.h"

namespace nnmux::testing {

// One of these at namespace scope adds a fault.
struct SoakFault {
  // Does the harm once, in about a second at most, and checks what it must. It leaves nothing.
  using Round = void (*)(Site& site, Dice& dice);
  // Changes the daemon's settings to those that the fault needs.
  using Settings = void (*)(SiteOptions& options);

  SoakFault(std::string name, Round round, Settings settings = nullptr);

  static std::vector<const SoakFault*>& All();

  std::string name;
  Round round;
  Settings settings;
};

}  // namespace nnmux::testing
