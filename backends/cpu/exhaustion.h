#pragma once

#include <new>
#include <stdexcept>

#include "base/status.h"

namespace nnmux {

// Containers throw when memory runs out, which must cost one request and not the daemon.
template <typename Body>
auto CatchingExhaustion(Body body) -> decltype(body()) {
  try {
    return body();
  } catch (const std::bad_alloc&) {
    return OverLimit("out of memory");
  } catch (const std::length_error&) {
    return OverLimit("out of memory");
  }
}

}  // namespace nnmux
