#include <CLI/CLI.hpp>
#include <iostream>

#include "daemon/server.h"
#include "exec/pool.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

}  // namespace

int main(int argc, char** argv) try {
  nnmux::Config config;
  CLI::App app("Runs ONNX and TFLite models for the other processes on this machine.", "nnmuxd");
  app.set_version_flag("--version", "nnmuxd " NNMUX_VERSION);
  app.add_option("--socket", config.socket, "Where to listen")
      ->type_name("PATH")
      ->capture_default_str();
  app.add_option("--threads", config.cpu.threads,
                 "Threads that compute (default: one for each CPU)")
      ->check(CLI::Range(1, nnmux::Pool::kMaxThreads));
  app.add_option("--models", config.models.folder,
                 "Serve this folder's .onnx and .tflite files by name")
      ->type_name("DIR");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  const absl::Status status = nnmux::RunServer(config);
  if (status.ok()) return 0;
  std::cerr << "nnmuxd: " << status.message() << '\n';
  return kFailure;
} catch (const std::exception& error) {
  std::cerr << "nnmuxd: " << error.what() << '\n';
  return kFailure;
}
