#include <CLI/CLI.hpp>
#include <iostream>

#include "daemon/log.h"
#include "daemon/process.h"
#include "daemon/remote/certificates.h"
#include "daemon/server.h"
#include "exec/pool.h"
#include "shm/addresses.h"

namespace {

constexpr int kFailure = 1;
constexpr int kWrongUsage = 2;

absl::Status Check(const nnmux::Flags& flags) {
  NNMUX_ASSIGN_OR_RETURN(const nnmux::Config config,
                         nnmux::LoadConfig(flags, nnmux::Machine::Inspect()));
  NNMUX_RETURN_IF_ERROR(nnmux::Certificates::Check(config.remote));
  std::cout << flags.config.value_or("") << " is valid\n";
  return absl::OkStatus();
}

}  // namespace

int main(int argc, char** argv) try {
  nnmux::SetUpHeap(argv);
  nnmux::Flags flags;
  bool check = false;
  CLI::App app("Runs ONNX and TFLite models for the other processes on this machine.", "nnmuxd");
  app.set_version_flag("--version", "nnmuxd " NNMUX_VERSION);
  CLI::Option* const config =
      app.add_option("--config", flags.config,
                     "A TOML file of settings; flags override it, and SIGHUP reloads it")
          ->type_name("FILE");
  app.add_flag("--check", check, "Only check that file, and exit")->needs(config);
  app.add_option("--socket", flags.socket, "Where to listen")
      ->type_name("PATH")
      ->default_str(nnmux::kSystemSocket);
  app.add_option("--admin-socket", flags.admin_socket,
                 "Where to listen for the administrator (default: where nnmux looks)")
      ->type_name("PATH");
  app.add_option("--threads", flags.threads,
                 "Threads that compute (default: one for each CPU that it may use)")
      ->check(CLI::Range(1, nnmux::Pool::kMaxThreads));
  app.add_option("--models", flags.models, "Serve this folder's .onnx and .tflite files by name")
      ->type_name("DIR");
  app.add_option("--listen", flags.listen,
                 "Also serve gRPC over TCP; it needs [remote] or --allow-anonymous")
      ->type_name("HOST:PORT");
  app.add_option("--http-listen", flags.http_listen, "Likewise, the Open Inference Protocol's REST")
      ->type_name("HOST:PORT");
  app.add_flag("--allow-anonymous", flags.allow_anonymous,
               "Let anyone who can reach those addresses run the named models");
  app.add_option("--ops", flags.ops, "Take custom operators from the plugins in this folder")
      ->type_name("DIR");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  const absl::Status status = check ? Check(flags) : nnmux::RunServer(flags);
  if (status.ok()) return 0;
  nnmux::Log(nnmux::Severity::kError, nnmux::Cat(status.message()));
  return kFailure;
} catch (const std::exception& error) {
  nnmux::Log(nnmux::Severity::kError, error.what());
  return kFailure;
}
