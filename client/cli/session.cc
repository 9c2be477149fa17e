#include "client/cli/session.h"

#include <unistd.h>

#include <cstdio>

#include "absl/strings/ascii.h"

namespace nnmux::cli {
namespace {

Model Load(const Client& client, const std::string& model, const std::string& device) {
  const std::string lower = absl::AsciiStrToLower(model);
  const bool is_file = access(model.c_str(), F_OK) == 0 || model.find('/') != std::string::npos ||
                       lower.ends_with(".onnx") || lower.ends_with(".tflite") ||
                       lower.ends_with(".rknn") || lower.ends_with(".dlc");
  const LoadOptions options{.device = device};
  return is_file ? client.LoadFile(model, options) : client.LoadNamed(model, options);
}

void ReportFallBack(const std::string& asked, std::string_view used) {
  const std::string_view first = std::string_view(asked).substr(0, asked.find_first_of(",:"));
  if (used != "cpu" || first.empty() || first == "auto" || first == "cpu") return;
  std::fprintf(stderr, "nnmux: running on cpu, not %s; 'nnmux explain' says why\n",
               Printable(first).c_str());
}

std::vector<Port> ToPorts(const std::vector<nnmux_port>& described) {
  std::vector<Port> ports;
  ports.reserve(described.size());
  for (const nnmux_port& port : described) {
    ports.push_back(
        {.name = port.name,
         .type = static_cast<ElementType>(port.type),
         .shape = ToDims(port.shape),
         .scale = port.scale,
         .zero_point = port.zero_point,
         .dimension_names = {port.dim_names, port.dim_names + std::max(port.shape.rank, 0)}});
  }
  return ports;
}

}  // namespace

CallOptions ToCallOptions(const ModelOptions& options) {
  const std::chrono::duration<double, std::milli> deadline(options.deadline_ms);
  return {options.priority, std::chrono::ceil<std::chrono::nanoseconds>(deadline)};
}

Array ToArray(const TensorView& view) {
  const auto* data = static_cast<const char*>(view.data);
  return {static_cast<ElementType>(view.type), view.shape, {data, data + view.size}};
}

absl::StatusOr<Session> Session::Open(const ModelOptions& options, MissingInputs missing) {
  Session session{Client()};
  session.model = Load(session.client, options.model, options.device);
  ReportFallBack(options.device, session.model.info().device);
  session.input_ports = ToPorts(session.model.inputs());
  session.output_ports = ToPorts(session.model.outputs());
  NNMUX_ASSIGN_OR_RETURN(session.inputs,
                         GatherInputs(session.input_ports, options.inputs, missing));
  session.made_up = options.inputs.files.size() < session.inputs.size();
  return session;
}

std::vector<TensorView> Session::InputViews() const {
  std::vector<TensorView> views;
  views.reserve(inputs.size());
  for (const Input& input : inputs) {
    views.push_back({.type = static_cast<nnmux_type>(input.type),
                     .shape = input.shape,
                     .data = input.bytes.data(),
                     .size = input.bytes.size()});
    if (input.frame) static_cast<nnmux_frame&>(views.back().frame.emplace()) = *input.frame;
  }
  return views;
}

Result Session::Infer(const CallOptions& options) const try {
  return model.Infer(InputViews(), options);
} catch (const Error& error) {
  if (!made_up || error.code() != NNMUX_INVALID_ARGUMENT) throw;
  std::string message = Cat(error.what(), "; the inputs were");
  for (size_t i = 0; i < inputs.size(); ++i) {
    message += Cat(" ", Quoted(input_ports[i].name), " ", TypeAndShape(inputs[i]), ",");
  }
  throw Error(error.code(), message + " which --input, --shape, --dim and --fill can change");
}

}  // namespace nnmux::cli
