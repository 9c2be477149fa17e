// The daemon's settings, from its flags and its TOML file.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

namespace nnmux {

struct CpuConfig {
  int threads = 0;         // 0 for one on each core that the daemon may use.
  std::vector<int> cores;  // Empty for all of those.
  // SCHED_FIFO's priority for realtime work, or 0 for none. The default is below
  // the kernel's interrupt threads, at 50, which a camera needs.
  int realtime_priority = 40;
};

struct ModelsConfig {
  std::string folder;  // Empty for no named models.
  // A model that has not run for this long is suspended. 0 for never.
  std::chrono::milliseconds idle_timeout = std::chrono::minutes(10);
  // Above this many bytes of compiled models, the least recently used are suspended. 0 for no
  // limit.
  uint64_t memory_budget = 0;
};

struct MetricsConfig {
  std::string listen;  // HOST:PORT for Prometheus to scrape, or empty.
};

struct Config {
  std::string socket = "/run/nnmux/nnmux.sock";
  CpuConfig cpu;
  ModelsConfig models;
  MetricsConfig metrics;
};

}  // namespace nnmux
