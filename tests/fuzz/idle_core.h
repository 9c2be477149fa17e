#pragma once

#include "daemon/core/core.h"
#include "tests/fuzz/promises.h"

namespace nnmux::fuzz {

// Waits until no work is left, and `tenant` is charged for nothing.
inline void RequireIdle(Core& core, const Tenant& tenant) {
  RequireSoon([&] { return core.activity.idle(); }, "every run ends");
  for (size_t index = 0; index < kResourceCount; ++index) {
    RequireSoon([&] { return tenant.limits->used(static_cast<Resource>(index)) == 0; },
                Cat("a tenant is given back all of resource ", index));
  }
}

}  // namespace nnmux::fuzz
