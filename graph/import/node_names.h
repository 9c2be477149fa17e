#pragma once

#include <string>
#include <unordered_map>

#include "base/status.h"

namespace nnmux {

// Files may give several nodes one name, but plugins' verdicts, placements and profiles go by name.
class NodeNames {
 public:
  // `name` itself the first time, and then "name#2", "name#3" and so on.
  std::string Unique(const std::string& name) {
    int& uses = uses_[name];
    if (++uses == 1) return name;
    while (!uses_.emplace(Cat(name, "#", uses), 1).second) ++uses;
    return Cat(name, "#", uses);
  }

 private:
  std::unordered_map<std::string, int> uses_;
};

}  // namespace nnmux
