#pragma once

#include <functional>

namespace nnmux {

class Request;

// Runs `plan`, which can take long, on a thread that is not the pool's. It is on behalf of
// `request`, which may be complete and gone by the time `plan` returns. Must not block.
using OffloadPlanning = std::function<void(Request& request, std::function<void()> plan)>;

}  // namespace nnmux
