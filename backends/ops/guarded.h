#pragma once

#include <exception>
#include <new>

#include "base/status.h"

namespace nnmux::ops {

// What `call` returns, or an error if it throws, as a plugin in C++ may.
template <typename Call>
auto Guarded(const Call& call) -> decltype(call()) {
  try {
    return call();
  } catch (const std::bad_alloc&) {
    return OverLimit("it ran out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(Cat("it threw an exception: ", Quoted(error.what())));
  } catch (...) {
    return absl::InternalError("it threw an exception");
  }
}

}  // namespace nnmux::ops
