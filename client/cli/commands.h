// The subcommands. Each prints its result, and reports a failure by its status or, if libnnmux was
// the one to fail, by an nnmux::Error.
#pragma once

#include <string>

#include "client/cli/data/inputs.h"
#include "nnmux/nnmux.h"

namespace nnmux::cli {

struct ModelOptions {
  std::string model;  // A file, or the name of one of the daemon's models.
  std::string device;
  InputOptions inputs;
  nnmux_priority priority = NNMUX_DEFAULT_PRIORITY;
  double deadline_ms = 0;  // 0 for none.
};

struct RunOptions {
  std::string output_dir;
  std::string labels;
  int top = 5;
};

struct BenchOptions {
  double seconds = 3;
  double rate = 0;     // Calls a second; 0 for back to back.
  double work_ms = 0;  // The client's own busy time after each call.
  std::string latencies_file;
};

absl::Status Run(const ModelOptions& model, const RunOptions& options);
absl::Status Bench(const ModelOptions& model, const BenchOptions& options, bool json);
absl::Status Explain(const ModelOptions& model, uint32_t runs, bool json);
// Fails if an output differs from the CPU's by more than `tolerance`.
absl::Status Compare(const ModelOptions& model, double tolerance, bool json);
absl::Status ShowStatus(bool json);
absl::Status Doctor(bool json);
// Checks the accelerator that runs `model`. Its answers must be within `tolerance` of the CPU's.
absl::Status SelfTest(const ModelOptions& model, double tolerance, bool json);

}  // namespace nnmux::cli
