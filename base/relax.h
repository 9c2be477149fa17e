#pragma once

namespace nnmux {

// Tells the processor that this is a turn of a spin loop.
inline void Relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

}  // namespace nnmux
