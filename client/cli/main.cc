// The nnmux command. docs/command.md describes it.
#include <cmath>
#include <cstdio>
#include <exception>
#include <map>

#include "CLI/CLI.hpp"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "client/cli/commands.h"
#include "client/cli/management.h"
#include "nnmux/nnmux.h"

namespace nnmux::cli {
namespace {

constexpr int kFailed = 1;
constexpr int kWrongUsage = 2;

int Complain(int exit_status, std::string_view message) {
  std::fprintf(stderr, "nnmux: %s\n", Printable(message).c_str());
  return exit_status;
}

// "0.5" or "1/128". Not finite if it is neither.
double ParseFraction(absl::string_view text) {
  const size_t slash = text.find('/');
  double numerator = 0;
  double denominator = 1;
  const bool parsed =
      absl::SimpleAtod(text.substr(0, slash), &numerator) &&
      (slash == text.npos || absl::SimpleAtod(text.substr(slash + 1), &denominator));
  return parsed ? numerator / denominator : NAN;
}

void AddPerChannel(CLI::App& command, const std::string& name, std::vector<double>& values,
                   const std::string& help) {
  const auto parse = [name, &values](const std::string& list) {
    for (const absl::string_view text : absl::StrSplit(list, ',')) {
      if (!std::isfinite(values.emplace_back(ParseFraction(text)))) {
        throw CLI::ValidationError(name, Cat(Quoted(list), " is not like 0.5, 1/128 or 1,2,3"));
      }
    }
  };
  command.add_option_function<std::string>(name, parse, help)->type_name("X|R,G,B");
}

// One argument for each use, so that MODEL may follow.
void AddRepeated(CLI::App& command, const std::string& name, const std::string& form,
                 std::vector<std::string>& values, const std::string& help) {
  command.add_option(name, values, help)->type_name(form)->allow_extra_args(false);
}

void AddDeviceAndInputs(CLI::App& command, ModelOptions& options) {
  InputOptions& inputs = options.inputs;
  command.add_option("--device", options.device, "auto, cpu, or a list in order of preference")
      ->type_name("NAME");
  AddRepeated(command, "-i,--input", "[NAME=]FILE", inputs.files,
              "A .npy file or a JPEG, PNG or BMP picture; unnamed ones go in the model's order");
  AddRepeated(command, "--fill", "NAME=NUMBER", inputs.fills, "Fill an input with one number");
  AddRepeated(command, "--shape", "[NAME=]AxBxC", inputs.shapes,
              "The shape of a picture, or of a filled or made-up input");
  AddRepeated(command, "--dim", "NAME=EXTENT", inputs.dimensions,
              "The extent of a named dimension in such inputs");
  AddPerChannel(command, "--mean", inputs.picture.mean, "Subtract from pixels of 0 to 255 [0]");
  AddPerChannel(command, "--scale", inputs.picture.scale, "Then multiply by this [1/255]");
  command.add_flag("--bgr", inputs.picture.bgr, "Put pictures' blue channel first");
}

CLI::App& AddModelCommand(CLI::App& app, const std::string& name, const std::string& help,
                          ModelOptions& options) {
  CLI::App& command = *app.add_subcommand(name, help);
  command
      .add_option("MODEL", options.model,
                  "An ONNX, TFLite, RKNN or DLC file, or a model the daemon names")
      ->required();
  AddDeviceAndInputs(command, options);
  return command;
}

std::string CheckPositive(const std::string& text) {
  double value = 0;
  const bool fine = absl::SimpleAtod(text, &value) && value > 0 && value <= 1e9;
  return fine ? "" : Cat(Quoted(text), " is not a number above 0 and up to 1e9");
}

std::string CheckZeroOrPositive(const std::string& text) {
  double value = 1;
  return absl::SimpleAtod(text, &value) && value == 0 ? "" : CheckPositive(text);
}

int Main(int argc, char** argv) {
  CLI::App app("Runs neural networks in nnmuxd, which it finds through NNMUX_ADDRESS.", "nnmux");
  app.set_version_flag("--version", Cat("nnmux ", nnmux_version()));
  app.require_subcommand(0, 1);
  const CLI::Validator positive(CheckPositive, "");

  ModelOptions model;
  RunOptions run_options;
  CLI::App& run = AddModelCommand(app, "run", "Run a model once", model);
  run.add_option("-o,--output-dir", run_options.output_dir, "Write 0.npy, 1.npy, ... here")
      ->type_name("DIR");
  run.add_option("--labels", run_options.labels, "Print the top classes, named one a line here")
      ->type_name("FILE");
  run.add_option("--top", run_options.top, "How many classes to print [5]")->check(positive);

  BenchOptions bench_options;
  CLI::App& bench = AddModelCommand(app, "bench", "Time a model, making up missing inputs", model);
  bench.add_option("--seconds", bench_options.seconds, "How long to run [3]")->check(positive);
  bench.add_option("--rate", bench_options.rate, "Calls a second [back to back]")->check(positive);

  bench
      .add_option("--work-ms", bench_options.work_ms,
                  "Keep the client busy for this long after each call")
      ->type_name("MS")
      ->check(CLI::Validator(CheckZeroOrPositive, ""));
  bench
      .add_option("--latencies", bench_options.latencies_file,
                  "Write each call's microseconds here, one a line")
      ->type_name("FILE");

  const std::map<std::string, nnmux_priority> classes = {
      {"realtime", NNMUX_REALTIME}, {"normal", NNMUX_NORMAL}, {"background", NNMUX_BACKGROUND}};
  for (CLI::App* command : {&run, &bench}) {
    command
        ->add_option_function<std::string>(
            "--priority", [&](const std::string& name) { model.priority = classes.at(name); },
            "The scheduling class [the daemon's choice, usually normal]")
        ->type_name("CLASS")
        ->check(CLI::IsMember(classes));
    command->add_option("--deadline", model.deadline_ms, "Stop a call after this many milliseconds")
        ->type_name("MS")
        ->check(positive);
  }

  uint32_t runs = 0;
  CLI::App& explain = AddModelCommand(app, "explain", "Show a model's plan and its times", model);
  explain.add_option("--runs", runs, "How many runs to take the least times from")->check(positive);

  double tolerance = 1e-4;
  CLI::App& compare =
      AddModelCommand(app, "compare", "Find where a device's results part from the CPU's", model);
  compare.get_option("--device")->required();
  compare.add_option("--tolerance", tolerance, "Of a tensor's largest value, or of 1 [1e-4]")
      ->check(CLI::Validator(CheckZeroOrPositive, ""));

  Action managing;
  AddMonitorCommands(app, managing);
  AddModelCommands(app, managing);
  AddOpCommands(app, managing);

  bool json = false;
  CLI::App& doctor = *app.add_subcommand(
      "doctor", "Check the socket, the daemon and the devices, and say how to fix each fault");
  doctor.add_flag("--json", json, "Print one JSON object");
  CLI::Option* selftest =
      doctor.add_option("--selftest", model.model, "Check an accelerator with this model instead")
          ->type_name("MODEL");
  double selftest_tolerance = 0.05;
  AddDeviceAndInputs(doctor, model);
  doctor
      .add_option("--tolerance", selftest_tolerance, "Against the CPU, of a tensor's range [0.05]")
      ->check(CLI::Validator(CheckZeroOrPositive, ""));
  for (CLI::Option* option : doctor.get_options()) {
    if (option != selftest && option != doctor.get_help_ptr() && option->get_name() != "--json") {
      option->needs(selftest);
    }
  }
  doctor.callback([&] {
    managing = [&] { return *selftest ? SelfTest(model, selftest_tolerance, json) : Doctor(json); };
  });

  for (CLI::App* command : {&bench, &explain, &compare}) {
    command->add_flag("--json", json, "Print one JSON object");
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    return Complain(kWrongUsage, Cat(error.what(), " (see --help)"));
  }
  if (app.get_subcommands().empty()) {
    std::fputs(app.help().c_str(), stderr);
    return kWrongUsage;
  }

  const absl::Status outcome = run.parsed()       ? Run(model, run_options)
                               : bench.parsed()   ? Bench(model, bench_options, json)
                               : explain.parsed() ? Explain(model, runs, json)
                               : compare.parsed() ? Compare(model, tolerance, json)
                                                  : managing();
  if (!outcome.ok()) return Complain(kFailed, Cat(outcome.message()));
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0) {
    return Complain(kFailed, Cat(ErrnoStatus("cannot write to standard output").message()));
  }
  return 0;
}

}  // namespace
}  // namespace nnmux::cli

int main(int argc, char** argv) {
  try {
    return nnmux::cli::Main(argc, argv);
  } catch (const std::exception& error) {
    return nnmux::cli::Complain(nnmux::cli::kFailed, error.what());
  }
}
