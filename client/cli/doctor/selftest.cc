// `nnmux doctor --selftest`: runs a model on an accelerator by each path, and compares the answers.
#include <sys/utsname.h>

#include <algorithm>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <future>

#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "client/cli/bind_inputs.h"
#include "client/cli/comparison.h"
#include "client/cli/doctor/checks.h"
#include "client/cli/print.h"
#include "nlohmann/json.hpp"

namespace nnmux::cli {
namespace {

using Clock = std::chrono::steady_clock;
using Outputs = std::vector<Array>;

// Each path runs for about a second, within these counts.
constexpr int kLeastRuns = 3;
constexpr int kMostRuns = 200;
constexpr std::chrono::seconds kPathTime(1);
// More than any NPU has cores.
constexpr int kClients = 4;
// One device may sum in another order from run to run, and no more.
constexpr double kPathTolerance = 1e-4;

constexpr char kSendReport[] = "send this report to nnmux's developers";

double MicrosecondsSince(Clock::time_point start) {
  return std::chrono::duration<double, std::micro>(Clock::now() - start).count();
}

// The strings of one of the device tree's properties.
std::string DeviceTree(const std::string& property) {
  std::ifstream file("/proc/device-tree/" + property);
  std::vector<std::string> strings;
  for (std::string text; std::getline(file, text, '\0');) strings.push_back(text);
  return strings.empty() ? "unknown" : absl::StrJoin(strings, " ");
}

void DescribeMachine(Findings& findings) {
  utsname system = {};
  uname(&system);
  findings.push_back({"board", Verdict::kOk, DeviceTree("model")});
  findings.push_back({"soc", Verdict::kOk, DeviceTree("compatible")});
  findings.push_back({"kernel", Verdict::kOk, Cat(system.release, " ", system.machine)});
}

void DescribeBackends(const Session& session, Findings& findings) {
  const Json status = Json::parse(session.client.Status());
  findings.push_back({"version", Verdict::kOk,
                      Cat("nnmuxd ", Text(status.at("version")), ", library ", nnmux_version())});
  const std::vector<std::string> used = absl::StrSplit(session.model.info().device, ',');
  for (const Json& backend : status.at("backends")) {
    if (std::ranges::count(used, Text(backend.at("name"))) == 0) continue;
    std::string detail = Cat(Text(backend.at("device")), "; sandbox: ", Text(backend.at("sandbox")),
                             "; workers lost: ", Text(backend.at("restarts")));
    for (const Json& note : backend.value("notes", Json::array())) detail += Cat("; ", Text(note));
    findings.push_back({Cat("backend ", Text(backend.at("name"))), Verdict::kOk, detail});
  }
}

std::string Forms(const std::vector<Port>& ports) {
  return absl::StrJoin(ports, " ", [](std::string* text, Port port) {
    port.dimension_names.clear();
    *text += TypeAndShape(port);
  });
}

absl::StatusOr<Session> TryOpen(ModelOptions options, const std::string& device) try {
  options.device = device;
  return Session::Open(options, MissingInputs::kMakeUp);
} catch (const Error& error) {
  return absl::UnavailableError(error.what());
}

// Sets the device, unless it has been named, to a choice that takes some of the model.
absl::StatusOr<Session> OpenOnAccelerator(ModelOptions& options) {
  std::vector<std::string> choices = {options.device};
  if (options.device.empty()) choices = {"npu", "npu,cpu", "gpu", "gpu,cpu", ""};
  absl::Status failure;
  for (const std::string& device : choices) {
    absl::StatusOr<Session> session = TryOpen(options, device);
    if (session.ok() && std::string_view(session->model.info().device) != "cpu") {
      options.device = device;
      return session;
    }
    failure.Update(session.status());
  }
  return failure.ok() ? Invalid("all of the model runs on the CPU") : failure;
}

// A model that has state starts from the same each time.
Outputs InferAfresh(const Session& session) {
  session.model.Reset();
  const Result result = session.Infer();
  Outputs outputs;
  outputs.reserve(result.size());
  for (size_t index = 0; index < result.size(); ++index) outputs.push_back(ToArray(result[index]));
  return outputs;
}

// That of the output which differs most.
Comparison Worst(const Outputs& actual, const Outputs& expected) {
  Comparison worst;
  for (size_t index = 0; index < expected.size(); ++index) {
    // An 8-bit tensor is off by a level or so, however small its values are.
    const double range =
        SizeOf(expected[index].type) == 1 && expected[index].type != ElementType::kBool ? 255 : 1;
    Comparison found =
        CompareTensors(Cat("output ", index), actual.at(index), expected[index], range);
    if (found.error > worst.error) worst = std::move(found);
  }
  return worst;
}

Finding Judge(std::string check, const std::string& detail, const Comparison& worst,
              double tolerance) {
  const std::string error =
      worst.error == 0 ? "the same answers" : absl::StrFormat("an error of %.2g", worst.error);
  if (worst.error <= tolerance) return {std::move(check), Verdict::kOk, Cat(detail, ": ", error)};
  return {std::move(check), Verdict::kFault,
          Cat(detail, ": ", error, ", over ", tolerance, "; in ", worst.name, " ", worst.worst),
          kSendReport};
}

struct Trial {
  Finding Judged(std::string check, std::string_view what) {
    std::sort(microseconds.begin(), microseconds.end());
    return Judge(std::move(check),
                 Cat(microseconds.size(), " runs ", what, ", median ",
                     Duration(microseconds[microseconds.size() / 2]), ", longest ",
                     Duration(microseconds.back())),
                 worst, kPathTolerance);
  }
  void Note(Comparison comparison) {
    if (comparison.error > worst.error) worst = std::move(comparison);
  }

  std::vector<double> microseconds;
  Comparison worst;
};

Trial Repeat(const BoundInputs& bound, const Outputs& expected) {
  Trial trial;
  const Clock::time_point end = Clock::now() + kPathTime;
  for (int run = 0; run < kMostRuns && (run < kLeastRuns || Clock::now() < end); ++run) {
    // So that an answer which was never written, or a stale cache line, shows.
    for (const Buffer& output : bound.outputs) {
      const BufferAccess access(output, NNMUX_WRITE);
      std::memset(output.data(), 0x55 + run, output.size());
    }
    bound.binding.Reset();
    const Clock::time_point start = Clock::now();
    bound.binding.Run();
    trial.microseconds.push_back(MicrosecondsSince(start));
    Outputs outputs;
    for (size_t index = 0; index < expected.size(); ++index) {
      const BufferAccess access(bound.outputs[index], NNMUX_READ);
      outputs.push_back({expected[index].type,
                         bound.binding.output_shape(index).value_or(Shape()),
                         {bound.outputs[index].data<char>(), bound.binding.output_size(index)}});
    }
    trial.Note(Worst(outputs, expected));
  }
  return trial;
}

Finding CheckDmaBufs(const Session& session, const Outputs& expected) {
  if (!session.client.AllocateBuffer(1).is_dma_buf()) {
    return {"dma-bufs", Verdict::kNote, "not tested, as the daemon has no source of dma-bufs",
            "nnmux doctor says what each allocator lacks"};
  }
  return Repeat(BindInputs(session, {}, /*in_memfds=*/false), expected)
      .Judged("dma-bufs", "from dma-bufs");
}

// Each client has the inputs rotated by another amount, so that a mix-up shows.
Finding CheckClients(const ModelOptions& options, const Session& first) {
  std::vector<Session> sessions;
  std::vector<Outputs> answers;
  std::vector<BoundInputs> bindings;
  for (int client = 0; client < kClients; ++client) {
    absl::StatusOr<Session> opened = TryOpen(options, options.device);
    if (!opened.ok()) throw Error(NNMUX_UNAVAILABLE, Cat(opened.status().message()));
    Session& session = sessions.emplace_back(*std::move(opened));
    session.inputs = first.inputs;
    for (Input& input : session.inputs) {
      // Wider integers may be indices or shapes.
      const size_t element = input.frame ? 1 : SizeOf(input.type);
      if (element > 1 && !IsFloat(input.type)) continue;
      const size_t shift = input.bytes.size() / element * client / kClients * element;
      std::rotate(input.bytes.begin(), input.bytes.begin() + static_cast<ptrdiff_t>(shift),
                  input.bytes.end());
    }
    answers.push_back(InferAfresh(session));
    bindings.push_back(BindInputs(session, {}, /*in_memfds=*/client % 2 == 0));
  }
  std::vector<std::future<Trial>> running;
  running.reserve(kClients);
  for (int client = 0; client < kClients; ++client) {
    running.push_back(std::async(
        std::launch::async, [&, client] { return Repeat(bindings[client], answers[client]); }));
  }
  Trial all;
  for (std::future<Trial>& future : running) {
    const Trial trial = future.get();
    all.microseconds.insert(all.microseconds.end(), trial.microseconds.begin(),
                            trial.microseconds.end());
    all.Note(trial.worst);
  }
  return all.Judged("concurrent", Cat("by ", kClients, " clients at once"));
}

// The real numbers that a quantised port's tensor stands for, if that is the `wanted` type.
Array Dequantized(Array levels, const Port& port, ElementType wanted) {
  if (levels.type == wanted || port.scale == 0 || !IsFloat(wanted)) return levels;
  Array reals = Array::Zeros(wanted, levels.shape).value();
  for (int64_t index = 0; index < levels.size(); ++index) {
    reals.Set(index, (levels.Get(index) - port.zero_point) * port.scale);
  }
  return reals;
}

// The model itself, or the file that a vendor's was converted from.
absl::StatusOr<Session> OpenOnCpu(ModelOptions options) {
  absl::StatusOr<Session> session = TryOpen(options, "cpu");
  std::filesystem::path path = options.model;
  std::error_code ignored;
  if (!std::filesystem::exists(path, ignored)) return session;
  for (const char* extension : {".onnx", ".tflite"}) {
    options.model = path.replace_extension(extension);
    if (!session.ok() && std::filesystem::exists(path, ignored)) session = TryOpen(options, "cpu");
  }
  return session;
}

Finding CheckAgainstCpu(const ModelOptions& options, const Session& tested, Outputs actual,
                        double tolerance) {
  const auto skipped = [](std::string_view why) {
    return Finding{"cpu", Verdict::kNote, Cat("not compared: ", why),
                   "put an ONNX or TFLite file with the same name and tensors beside the model"};
  };
  absl::StatusOr<Session> cpu = OpenOnCpu(options);
  if (!cpu.ok()) return skipped("the CPU cannot run the model");
  const std::string ports =
      Cat("the CPU's file has ", Forms(cpu->input_ports), " -> ", Forms(cpu->output_ports));
  if (cpu->inputs.size() != tested.inputs.size() || cpu->output_ports.size() != actual.size())
    return skipped(ports);
  for (size_t index = 0; index < cpu->inputs.size(); ++index) {
    const Input& given = tested.inputs[index];
    Input& input = cpu->inputs[index];
    if (given.frame) continue;  // Each has made its own of the same picture.
    Array same =
        Dequantized({given.type, given.shape, given.bytes}, tested.input_ports[index], input.type);
    if (same.type != input.type || same.shape != input.shape) return skipped(ports);
    input.bytes = std::move(same.bytes);
  }
  InferAfresh(*cpu);
  const Clock::time_point start = Clock::now();
  const Outputs expected = InferAfresh(*cpu);
  const double microseconds = MicrosecondsSince(start);
  for (size_t index = 0; index < actual.size(); ++index) {
    actual[index] =
        Dequantized(std::move(actual[index]), tested.output_ports[index], expected[index].type);
    if (actual[index].type != expected[index].type || actual[index].shape != expected[index].shape)
      return skipped(ports);
  }
  return Judge("cpu", Cat("the ", cpu->model.info().format, " model in ", Duration(microseconds)),
               Worst(actual, expected), tolerance);
}

void CheckModel(ModelOptions options, double tolerance, Findings& findings) {
  const Clock::time_point start = Clock::now();
  const absl::StatusOr<Session> session = OpenOnAccelerator(options);
  if (!session.ok()) {
    findings.push_back({"load", Verdict::kFault, Cat(session.status().message()),
                        "name a backend with --device; nnmux doctor lists them"});
    return;
  }
  const nnmux_model_info& info = session->model.info();
  findings.push_back(
      {"load", Verdict::kOk,
       Cat("on ", info.device, " in ", Duration(MicrosecondsSince(start)), ": ", info.format, ", ",
           Forms(session->input_ports), " -> ", Forms(session->output_ports))});
  Outputs first;
  const std::pair<const char*, std::function<Finding()>> checks[] = {
      {"copying",
       [&] {
         first = InferAfresh(*session);
         return Repeat(BindInputs(*session, {}), first).Judged("copying", "from memfds");
       }},
      {"dma-bufs", [&] { return CheckDmaBufs(*session, first); }},
      {"concurrent", [&] { return CheckClients(options, *session); }},
      {"cpu", [&] { return CheckAgainstCpu(options, *session, first, tolerance); }}};
  for (const auto& [name, check] : checks) {
    try {
      findings.push_back(check());
    } catch (const Error& error) {
      findings.push_back({name, Verdict::kFault, error.what(), kSendReport});
      if (first.empty()) break;
    }
  }
  DescribeBackends(*session, findings);
}

}  // namespace

absl::Status SelfTest(const ModelOptions& model, double tolerance, bool json) {
  Findings findings;
  DescribeMachine(findings);
  CheckModel(model, tolerance, findings);
  // Errors and libraries' paths could name the model or its owner.
  const std::string_view home = std::getenv("HOME") != nullptr ? std::getenv("HOME") : "";
  std::vector<std::pair<std::string, std::string>> hidden = {{Quoted(model.model), "MODEL"}};
  if (model.model.find_first_of("./") != std::string::npos)
    hidden.emplace_back(model.model, "MODEL");
  if (home.size() > 1) hidden.emplace_back(Cat(home, "/"), "~/");
  for (Finding& finding : findings) absl::StrReplaceAll(hidden, &finding.detail);
  return Report(findings, json);
}

}  // namespace nnmux::cli
