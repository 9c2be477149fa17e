// A developer's tool that runs models on the CPU backend, in this process and without a daemon.
//
//   model_tool check DIR...
//       Runs folders laid out as in ONNX's test suite (model.onnx or model.tflite, and
//       test_data_set_*/{input,output}_N.pb). Prints pass, refused, FAILED or WRONG for each. A
//       model with variables keeps them from one data set to the next.
//   model_tool profile MODEL [--threads N] [--repeats N] [--input FILE.pb | --shape 1,3,8,8]...
//       Prints the nodes that ran, with their shortest times. Each --input or --shape stands for
//       the model's next input. The rest are made up, with 1 for each dynamic dimension.
//   model_tool graph MODEL
//       Prints the graph as imported.
#include <algorithm>
#include <cmath>
#include <cstdio>
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <sstream>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "graph/import/import.h"
#include "graph/import/onnx_tensor.h"
#include "tests/support/onnx_text.h"
#include "tests/support/run_graph.h"

namespace nnmux::testing {
namespace {

namespace fs = std::filesystem;
using Arguments = std::span<const std::string>;

absl::StatusOr<std::string> ReadFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) return ErrnoStatus(path.string());
  std::ostringstream bytes;
  bytes << file.rdbuf();
  return std::move(bytes).str();
}

absl::StatusOr<Model> LoadModel(const fs::path& path) {
  NNMUX_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  std::deque<std::string> files;
  return ImportModel(
      AsBytes(bytes), [&](const std::string& name) -> absl::StatusOr<std::span<const std::byte>> {
        NNMUX_ASSIGN_OR_RETURN(files.emplace_back(), ReadFile(path.parent_path() / name));
        return AsBytes(files.back());
      });
}

absl::StatusOr<Tensor> LoadTensor(const fs::path& path, const Port& port) {
  NNMUX_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  onnx::Tensor message;
  if (!message.ParseFromString(bytes)) return Invalid(path.string(), " is not a tensor");
  // Older suites store bfloat16 as its bits.
  if (port.type == ElementType::kBfloat16) message.set_data_type(static_cast<int>(port.type));
  ImportBudget budget;
  return OnnxTensorReader({}, nullptr, budget).Read(message);
}

// The backend trusts its caller to have checked this.
absl::Status CheckInputs(const Graph& graph, const Tensors& inputs) {
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Value& value = *graph.inputs()[index];
    const Tensor& input = inputs[index];
    if (input.type() != value.type || input.shape() != value.shape.value_or(input.shape())) {
      return Invalid("input ", Quoted(value.name), " cannot be ", Name(input.type()),
                     ToString(input.shape()));
    }
  }
  return absl::OkStatus();
}

// Compares element by element with the tolerances of ONNX's own runner, but for an absolute one
// that allows for a different order of summation.
std::string Mismatch(const Tensor& actual, const Tensor& expected) {
  if (actual == expected) return "";
  if (actual.type() != expected.type() || actual.shape() != expected.shape()) {
    return Difference(actual, expected);
  }
  if (!IsFloat(expected.type())) {
    const std::string difference = Difference(actual, expected, 0);
    return difference.empty() ? "the bytes differ" : difference;
  }
  const double relative = expected.type() == ElementType::kBfloat16 ? 1.0 / 64 : 1e-3;
  for (int64_t i = 0; i < expected.count(); ++i) {
    const double got = actual.DoubleAt(i);
    const double wanted = expected.DoubleAt(i);
    if (got == wanted || (std::isnan(got) && std::isnan(wanted))) continue;
    if (std::isinf(wanted) || !(std::abs(got - wanted) <= 1e-6 + relative * std::abs(wanted))) {
      return Cat("element ", i, " is ", got, ", expected ", wanted);
    }
  }
  return "";
}

Tensors InitialStates(const Model& model) {
  Tensors states;
  for (const ModelState& state : model.states) states.push_back(state.initial);
  return states;
}

// Returns what is wrong with the answers, if anything.
absl::StatusOr<std::string> CheckFolder(const fs::path& folder) {
  const fs::path tflite = folder / "model.tflite";
  NNMUX_ASSIGN_OR_RETURN(const Model model,
                         LoadModel(fs::exists(tflite) ? tflite : folder / "model.onnx"));
  Tensors states = InitialStates(model);
  for (int set = 0;; ++set) {
    const fs::path data = folder / Cat("test_data_set_", set);
    if (set > 0 && !fs::exists(data)) return "";
    Tensors inputs;
    for (size_t index = 0; index < model.inputs.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(Tensor input,
                             LoadTensor(data / Cat("input_", index, ".pb"), model.inputs[index]));
      inputs.push_back(std::move(input));
    }
    inputs.insert(inputs.end(), states.begin(), states.end());
    NNMUX_RETURN_IF_ERROR(CheckInputs(model.graph, inputs));
    NNMUX_ASSIGN_OR_RETURN(const Tensors outputs, RunGraph(model.graph.Clone(), inputs));
    states.assign(outputs.begin() + std::ssize(model.outputs), outputs.end());
    for (size_t index = 0; index < model.outputs.size(); ++index) {
      NNMUX_ASSIGN_OR_RETURN(const Tensor expected,
                             LoadTensor(data / Cat("output_", index, ".pb"), model.outputs[index]));
      const std::string mismatch = Mismatch(outputs[index], expected);
      if (!mismatch.empty()) return Cat("output ", index, ": ", mismatch);
    }
  }
}

absl::Status Check(Arguments folders) {
  std::map<std::string, int> counts;
  for (const std::string& folder : folders) {
    // The name goes first, so that a crash shows where it happened.
    std::printf("%s: ", (fs::path(folder) / "").parent_path().filename().c_str());
    std::fflush(stdout);
    const absl::StatusOr<std::string> result = CheckFolder(folder);
    const char* verdict = result.ok()
                              ? (result->empty() ? "pass" : "WRONG")
                              : (absl::IsUnimplemented(result.status()) ? "refused" : "FAILED");
    const std::string reason = result.ok() ? *result : std::string(result.status().message());
    std::printf("%s%s%s\n", verdict, reason.empty() ? "" : ": ", reason.c_str());
    ++counts[verdict];
  }
  std::printf("%d pass, %d refused, %d FAILED, %d WRONG\n", counts["pass"], counts["refused"],
              counts["FAILED"], counts["WRONG"]);
  if (counts["FAILED"] + counts["WRONG"] > 0) return Invalid("some cases failed");
  return absl::OkStatus();
}

absl::StatusOr<Tensor> MakeUpInput(const Port& port, const std::optional<std::string>& extents) {
  Shape shape;
  if (extents) {
    for (const auto extent : absl::StrSplit(*extents, ',', absl::SkipEmpty())) {
      if (!absl::SimpleAtoi(extent, &shape.emplace_back())) return Invalid("bad shape ", *extents);
    }
  } else if (port.dimensions) {
    for (const Dimension& dimension : *port.dimensions) shape.push_back(std::abs(dimension.extent));
  }
  NNMUX_RETURN_IF_ERROR(CheckShape(port.type, shape));
  std::mt19937 random(1);
  // Wide integers are mostly indices or masks.
  const double high = SizeOf(port.type) == 1 ? 127 : 1;
  return RandomTensor(random, port.type, std::move(shape), IsFloat(port.type) ? -1 : 0, high);
}

void PrintProfile(const std::vector<StepReport>& profile) {
  const auto shapes = [](const std::vector<Shape>& all) {
    std::string text;
    for (const Shape& shape : all) text += ToString(shape);
    return text;
  };
  std::map<std::string, std::pair<double, int>> by_operator;
  double total = 0;
  for (const StepReport& step : profile) {
    const double microseconds = static_cast<double>(step.nanoseconds) / 1e3;
    std::printf("%9.1f us %5ld tasks  %-24s %s -> %s  %.60s\n", microseconds, step.tasks,
                step.op.c_str(), shapes(step.input_shapes).c_str(),
                shapes(step.output_shapes).c_str(), Printable(step.name).c_str());
    by_operator[step.op].first += microseconds;
    ++by_operator[step.op].second;
    total += microseconds;
  }
  std::multimap<double, std::string, std::greater<>> slowest_first;
  for (const auto& [op, sum] : by_operator) slowest_first.emplace(sum.first, op);
  std::printf("\n");
  for (const auto& [microseconds, op] : slowest_first) {
    std::printf("%9.1f us %5d nodes  %s\n", microseconds, by_operator[op].second, op.c_str());
  }
  std::printf("%9.1f us %5zu nodes  in all\n", total, profile.size());
}

absl::Status Profile(const std::string& path, Arguments flags) {
  NNMUX_ASSIGN_OR_RETURN(Model model, LoadModel(path));
  std::vector<StepReport> profile;
  RunOptions options{.threads = 1, .profile = &profile, .repeats = 20};
  Tensors inputs;
  if (flags.size() % 2 != 0) return Invalid(flags.back(), " needs a value");
  for (size_t at = 0; at < flags.size(); at += 2) {
    const std::string& flag = flags[at];
    const std::string& value = flags[at + 1];
    if (flag == "--threads" || flag == "--repeats") {
      int& count = flag == "--threads" ? options.threads : options.repeats;
      if (!absl::SimpleAtoi(value, &count) || count < 1) return Invalid(flag, " needs a count");
    } else if ((flag == "--input" || flag == "--shape") && inputs.size() < model.inputs.size()) {
      const Port& port = model.inputs[inputs.size()];
      NNMUX_ASSIGN_OR_RETURN(
          Tensor input, flag == "--input" ? LoadTensor(value, port) : MakeUpInput(port, value));
      inputs.push_back(std::move(input));
    } else {
      return Invalid("unexpected ", flag);
    }
  }
  while (inputs.size() < model.inputs.size()) {
    NNMUX_ASSIGN_OR_RETURN(Tensor input, MakeUpInput(model.inputs[inputs.size()], std::nullopt));
    inputs.push_back(std::move(input));
  }
  for (const Tensor& state : InitialStates(model)) inputs.push_back(state);
  NNMUX_RETURN_IF_ERROR(CheckInputs(model.graph, inputs));
  NNMUX_RETURN_IF_ERROR(RunGraph(std::move(model.graph), inputs, options).status());
  PrintProfile(profile);
  return absl::OkStatus();
}

absl::Status Run(Arguments arguments) {
  const std::string command = arguments.size() >= 2 ? arguments[0] : "";
  if (command == "check") return Check(arguments.subspan(1));
  if (command == "profile") return Profile(arguments[1], arguments.subspan(2));
  if (command != "graph") {
    return Invalid(
        "usage: model_tool check DIR... | graph MODEL | profile MODEL [--threads N] [--repeats N] "
        "[--input FILE.pb | --shape 1,3,8,8]...");
  }
  NNMUX_ASSIGN_OR_RETURN(const Model model, LoadModel(arguments[1]));
  std::fputs(model.graph.ToString().c_str(), stdout);
  return absl::OkStatus();
}

}  // namespace
}  // namespace nnmux::testing

int main(int argc, char** argv) {
  const absl::Status status = nnmux::testing::Run(std::vector<std::string>(argv + 1, argv + argc));
  if (status.ok()) return 0;
  std::fprintf(stderr, "%s\n", std::string(status.message()).c_str());
  return 1;
}
