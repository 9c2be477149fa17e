// The faults that the soak mixes, all against one daemon.
#pragma once

#include "tests/stress/site.h"

namespace nnmux::testing {

// One of these at namespace scope adds a fault.
struct SoakFault {
  // Does the harm once, in about a second at most, and checks what it must. It leaves nothing,
  // and the soak sees to Site::Recovers().
  using Round = void (*)(Site& site, Dice& dice);
  // Changes the daemon's settings to those that the fault needs.
  using Settings = void (*)(SiteOptions& options);
  // Whether another fault's round may be going on meanwhile. Two of one fault never are.
  enum Company { kAny, kAlone };

  SoakFault(std::string name, Round round, Settings settings = nullptr, Company company = kAny);

  static std::vector<const SoakFault*>& All();

  std::string name;
  Round round;
  Settings settings;
  Company company;
};

}  // namespace nnmux::testing
