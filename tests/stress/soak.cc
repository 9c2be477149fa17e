#include "tests/stress/soak.h"

namespace nnmux::testing {

SoakFault::SoakFault(std::string name, Round round, Settings settings, Company company)
    : name(std::move(name)), round(round), settings(settings), company(company) {
  All().push_back(this);
}

std::vector<const SoakFault*>& SoakFault::All() {
  static std::vector<const SoakFault*> faults;
  return faults;
}

}  // namespace nnmux::testing
