#include "client/lib/control.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "client/lib/control_stub.h"
#include "client/lib/messages.h"
#include "proto/remote.h"

namespace nnmux::client {
namespace {

// Small enough for any remote.message_size that is likely, and large enough to fill a link.
constexpr size_t kChunkBytes = 256 << 10;

using LoadCall = grpc::ClientReaderWriter<v1::LoadModelRequest, v1::LoadModelResponse>;

// Sends `request` once for each chunk of `file`.
bool WriteChunks(LoadCall& call, v1::LoadModelRequest& request, std::span<const std::byte> file) {
  do {
    const size_t size = std::min(file.size(), kChunkBytes);
    request.set_chunk(file.data(), size);
    file = file.subspan(size);
    request.set_end_of_file(file.empty());
    if (!call.Write(request)) return false;
  } while (!file.empty());
  return true;
}

}  // namespace

void Interruption::Request() {
  const std::lock_guard lock(mutex_);
  requested_ = true;
  if (stop_) stop_();
}

bool Interruption::requested() const {
  const std::lock_guard lock(mutex_);
  return requested_;
}

void Interruption::Arm(std::function<void()> stop) {
  const std::lock_guard lock(mutex_);
  stop_ = std::move(stop);
  if (requested_ && stop_) stop_();
}

bool IsNodeFault(const absl::Status& status) {
  return absl::IsUnavailable(status) && !status.GetPayload(kNoRetryKey);
}

Control::Control(UniqueFd connection, std::string token) {
  StartGrpc();
  fcntl(connection.get(), F_SETFL, O_NONBLOCK);
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  stub_ = std::make_unique<Stub>(
      Line{grpc::CreateCustomInsecureChannelFromFd("nnmuxd", connection.Release(), arguments)});
  stub_->token = std::move(token);
}

Control::Control(Line line) : stub_(std::make_unique<Stub>(std::move(line))) {}

Control::~Control() = default;

absl::Status Control::OpenSession(std::chrono::steady_clock::time_point deadline) {
  held_session_ = std::make_unique<HeldSession>(*stub_);
  NNMUX_ASSIGN_OR_RETURN(std::string token, held_session_->AwaitToken(deadline));
  // gRPC aborts on other metadata.
  if (!std::all_of(token.begin(), token.end(), absl::ascii_isgraph)) {
    return absl::UnavailableError("what listens there is not nnmuxd");
  }
  stub_->token = std::move(token);
  return absl::OkStatus();
}

bool Control::HasLostSession() const { return held_session_->has_ended(); }

absl::StatusOr<Loaded> Control::Describe(const std::string& name) {
  v1::ModelReference request;
  Fill(ModelKey(name), request);
  NNMUX_ASSIGN_OR_RETURN(const auto model, stub_->Call(&Service::DescribeModel, request));
  return ToLoaded(model);
}

absl::StatusOr<Loaded> Control::Load(const LoadSpec& spec) {
  grpc::ClientContext context;
  stub_->Sign(context);
  const auto stream = stub_->service.LoadModel(&context);
  v1::LoadModelRequest request;
  request.set_device(Printable(spec.device));
  request.set_label(Printable(spec.label));
  request.set_name(Printable(spec.name));
  request.set_file(spec.file);
  v1::LoadModelResponse response;
  absl::Status refusal;
  std::span<const std::byte> bytes = spec.bytes;
  while (WriteChunks(*stream, request, bytes) && stream->Read(&response) &&
         response.has_wanted_file()) {
    if (spec.read_file) {
      const auto file = spec.read_file(response.wanted_file());
      refusal = file.status();
      bytes = file.value_or(std::span<const std::byte>());
    } else {
      const absl::StatusOr<Handle> file = spec.send_file(response.wanted_file());
      refusal = file.status();
      request.set_file(file.value_or(0));
    }
    request.set_refusal(std::string(refusal.message()));
  }
  const absl::Status status = stub_->ToStatus(stream->Finish(), context);
  // The daemon's message adds which tensor wanted the file.
  if (!status.ok()) return refusal.ok() ? status : absl::Status(refusal.code(), status.message());
  return ToLoaded(response.model());
}

absl::StatusOr<Planned> Control::Plan(const ModelKey& model, std::span<const TensorSpec> inputs,
                                      Handle stream) {
  v1::PlanRequest request;
  request.set_stream(stream);
  Fill(model, *request.mutable_model());
  for (const TensorSpec& spec : inputs) Fill(spec, *request.add_inputs());
  NNMUX_ASSIGN_OR_RETURN(const auto response, stub_->Call(&Service::Plan, request));
  return Planned{{response.input_bytes().begin(), response.input_bytes().end()},
                 ToOutputs(response.outputs()),
                 ToMappings(response.frames())};
}

absl::StatusOr<Bound> Control::Bind(Handle model, std::span<const RegionSpec> inputs,
                                    std::span<const RegionSpec> outputs, Route route) {
  v1::BindRequest request;
  Fill(route, request);
  request.mutable_model()->set_handle(model);
  Fill(inputs, *request.mutable_inputs());
  Fill(outputs, *request.mutable_outputs());
  NNMUX_ASSIGN_OR_RETURN(const auto response, stub_->Call(&Service::Bind, request));
  return Bound{response.binding(), ToOutputs(response.outputs()), response.priority(),
               ToMappings(response.frames())};
}

absl::StatusOr<Answer> Control::Infer(const ModelKey& model, const Inputs& inputs, Route route,
                                      int64_t deadline_ns, Interruption* interruption) {
  v1::InferRequest request;
  Fill(route, request);
  request.set_deadline_ns(deadline_ns);
  NNMUX_RETURN_IF_ERROR(FillInline(model, inputs, request));
  NNMUX_ASSIGN_OR_RETURN(auto response, stub_->Call(&Service::Infer, request, interruption));
  return TakeAnswer(response);
}

absl::StatusOr<Handle> Control::OpenStream(Handle model, const StreamSpec& spec) {
  v1::OpenStreamRequest request;
  request.mutable_model()->set_handle(model);
  request.set_priority(static_cast<v1::Priority>(spec.priority));
  request.set_period_ns(spec.period_ns);
  request.set_newest_wins(spec.newest_wins);
  request.set_queue_limit(spec.queue_limit);
  for (const FeedbackSpec& entry : spec.feedback) {
    v1::Feedback& feedback = *request.add_feedback();
    feedback.set_output(Printable(entry.output));
    feedback.set_input(Printable(entry.input));
    feedback.mutable_shape()->Add(entry.shape.begin(), entry.shape.end());
  }
  NNMUX_ASSIGN_OR_RETURN(const auto response, stub_->Call(&Service::OpenStream, request));
  return response.stream();
}

absl::StatusOr<nnmux_stream_stats> Control::GetStream(Handle stream) {
  v1::StreamReference request;
  request.set_stream(stream);
  NNMUX_ASSIGN_OR_RETURN(const auto stats, stub_->Call(&Service::GetStream, request));
  return nnmux_stream_stats{sizeof(nnmux_stream_stats), stats.frames(), stats.dropped(),
                            stats.missed(), stats.reserved_ns()};
}

absl::Status Control::ResetStream(Handle stream) {
  v1::StreamReference request;
  request.set_stream(stream);
  return stub_->Call(&Service::ResetStream, request).status();
}

absl::StatusOr<std::string> Control::Explain(const ModelKey& model, const Inputs& inputs,
                                             uint32_t runs) {
  v1::ExplainRequest request;
  request.set_runs(runs);
  NNMUX_RETURN_IF_ERROR(FillInline(model, inputs, request));
  NNMUX_ASSIGN_OR_RETURN(const auto report, stub_->Call(&Service::Explain, request));
  return report.json();
}

absl::StatusOr<std::string> Control::GetStatus() {
  NNMUX_ASSIGN_OR_RETURN(const auto report,
                         stub_->Call(&Service::GetStatus, v1::GetStatusRequest()));
  return report.json();
}

absl::StatusOr<std::string> Control::GetMetrics() {
  NNMUX_ASSIGN_OR_RETURN(const auto metrics,
                         stub_->Call(&Service::GetMetrics, v1::GetMetricsRequest()));
  return metrics.text();
}

absl::StatusOr<std::string> Control::Trace(uint32_t milliseconds) {
  v1::TraceRequest request;
  request.set_milliseconds(milliseconds);
  NNMUX_ASSIGN_OR_RETURN(const auto report, stub_->Call(&Service::Trace, request));
  return report.json();
}

absl::StatusOr<std::string> Control::ManageModels(const std::string& action,
                                                  const std::string& name) {
  v1::ManageModelsRequest request;
  // "set" is followed by a line for each change.
  std::vector<std::string> lines = absl::StrSplit(action, '\n');
  for (std::string& line : lines) line = Printable(line);
  request.set_action(absl::StrJoin(lines, "\n"));
  request.set_name(Printable(name));
  NNMUX_ASSIGN_OR_RETURN(const auto report, stub_->Call(&Service::ManageModels, request));
  return report.json();
}

absl::StatusOr<std::string> Control::ManageOps(const std::string& action, const std::string& name,
                                               const nnmux_plugin_upload& upload) {
  v1::ManageOpsRequest request;
  request.set_action(Printable(action));
  request.set_name(Printable(name));
  request.set_overrides(upload.overrides != 0);
  request.set_runtime(Printable(upload.runtime != nullptr ? upload.runtime : ""));
  for (const nnmux_plugin_file& file : std::span(upload.files, upload.file_count)) {
    if (file.name == nullptr || (file.bytes == nullptr && file.size > 0))
      return Invalid("upload.files[", request.files_size(), "] has a null name or null bytes");
    v1::ManageOpsRequest::File& sent = *request.add_files();
    sent.set_name(Printable(file.name));
    if (file.size > 0) sent.set_content(file.bytes, file.size);
  }
  NNMUX_ASSIGN_OR_RETURN(const auto report, stub_->Call(&Service::ManageOps, request));
  return report.json();
}

absl::Status Control::Release(Handle handle) {
  v1::ReleaseRequest request;
  request.set_handle(handle);
  return stub_->Call(&Service::Release, request).status();
}

}  // namespace nnmux::client
