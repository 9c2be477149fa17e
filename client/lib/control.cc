#include "client/lib/control.h"

#include <fcntl.h>
#include <grpcpp/create_channel_posix.h>

#include <future>
#include <thread>

#include "absl/strings/ascii.h"
#include "absl/strings/cord.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "nnmux/v1/nnmux.grpc.pb.h"
#include "proto/protocol.h"
#include "proto/remote.h"

namespace nnmux::client {
namespace {

using google::protobuf::RepeatedPtrField;
using Service = v1::Inference::Stub;

// Small enough for any remote.message_size that is likely, and large enough to fill a link.
constexpr size_t kChunkBytes = 256 << 10;

void Fill(const ModelKey& model, v1::ModelReference& reference) {
  if (model.name.empty()) {
    reference.set_handle(model.handle);
  } else {
    reference.set_name(Printable(model.name));
  }
}

void Fill(const FrameSpec& spec, v1::Frame& frame) {
  frame.set_format(static_cast<v1::Frame::Format>(spec.format));
  frame.set_width(spec.width);
  frame.set_height(spec.height);
  frame.set_rows(spec.rows);
  for (size_t index = 0; index < NNMUX_MAX_PLANES; ++index) {
    v1::Frame::Plane& plane = *frame.add_planes();
    plane.set_offset(spec.offsets[index]);
    plane.set_stride(spec.strides[index]);
  }
  frame.set_matrix(static_cast<v1::Frame::Matrix>(spec.matrix));
  frame.set_range(static_cast<v1::Frame::Range>(spec.range));
  v1::Frame::Rectangle& crop = *frame.mutable_crop();
  crop.set_x(spec.crop.x);
  crop.set_y(spec.crop.y);
  crop.set_width(spec.crop.width);
  crop.set_height(spec.crop.height);
  frame.set_fit(static_cast<v1::Frame::Fit>(spec.fit));
  frame.set_layout(static_cast<v1::Frame::Layout>(spec.layout));
  frame.set_bgr(spec.bgr);
  frame.mutable_mean()->Add(spec.mean.begin(), spec.mean.end());
  frame.mutable_scale()->Add(spec.scale.begin(), spec.scale.end());
  frame.mutable_pad()->Add(spec.pad.begin(), spec.pad.end());
}

// Strings in messages must be UTF-8, and the daemon escapes the model's names in the same way.
void Fill(const TensorSpec& spec, v1::Tensor& tensor) {
  tensor.set_name(Printable(spec.name));
  tensor.set_type(static_cast<v1::ElementType>(spec.type));
  tensor.mutable_shape()->Add(spec.shape.begin(), spec.shape.end());
  tensor.mutable_strides()->Add(spec.strides.begin(), spec.strides.end());
  if (spec.frame) Fill(*spec.frame, *tensor.mutable_frame());
}

void Fill(std::span<const RegionSpec> specs, RepeatedPtrField<v1::Region>& regions) {
  for (const RegionSpec& spec : specs) {
    v1::Region& region = *regions.Add();
    Fill(spec.tensor, *region.mutable_tensor());
    region.set_buffer(spec.buffer);
    region.set_offset(spec.offset);
    region.set_size(spec.size);
    if (!spec.tensor.frame) continue;
    v1::Frame& frame = *region.mutable_tensor()->mutable_frame();
    for (int plane = 0; plane < NNMUX_MAX_PLANES; ++plane) {
      frame.mutable_planes(plane)->set_buffer(spec.plane_buffers[plane]);
    }
  }
}

template <typename Request>
void Fill(Route route, Request& request) {
  request.set_stream(route.stream);
  request.set_priority(static_cast<v1::Priority>(route.priority));
}

template <typename Request>
absl::Status FillInline(const ModelKey& model, const Inputs& inputs, Request& request) {
  Fill(model, *request.mutable_model());
  for (const TensorSpec& spec : inputs.specs) Fill(spec, *request.add_inputs());
  // Each tensor's data adds a tag and a length, and lengthens the tensor's own length.
  constexpr size_t kFraming = 10;
  size_t bytes = request.ByteSizeLong();
  for (size_t index = 0; index < inputs.data.size(); ++index) {
    const std::span<const std::byte> data = inputs.data[index];
    bytes += std::min<size_t>(data.size(), kMaxMessageBytes) + kFraming;
    if (bytes > kMaxMessageBytes) {
      return OverLimit("inline inputs may total only ", kMaxMessageBytes,
                       " bytes, names and shapes included; use shared memory");
    }
    request.mutable_inputs(static_cast<int>(index))->set_data(data.data(), data.size());
  }
  return absl::OkStatus();
}

std::vector<PlannedOutput> ToOutputs(const RepeatedPtrField<v1::PlannedOutput>& messages) {
  std::vector<PlannedOutput> outputs;
  for (const v1::PlannedOutput& message : messages) {
    outputs.push_back({static_cast<ElementType>(message.type()), std::nullopt, message.name()});
    if (message.depends_on_data()) continue;
    outputs.back().shape.emplace(message.shape().begin(), message.shape().end());
  }
  return outputs;
}

std::vector<FrameMapping> ToMappings(const RepeatedPtrField<v1::FrameMapping>& messages) {
  std::vector<FrameMapping> mappings;
  mappings.reserve(messages.size());
  for (const v1::FrameMapping& message : messages) {
    mappings.push_back({message.input(), message.width(), message.height(), message.scale_x(),
                        message.scale_y(), message.offset_x(), message.offset_y()});
  }
  return mappings;
}

nnmux_port ToPort(const v1::Port& message, ModelInfo& info) {
  const bool has_rank = !message.rank_unknown() && message.dimensions_size() <= NNMUX_MAX_RANK;
  nnmux_port port = {.name = info.Keep(message.name()),
                     .type = message.type(),
                     .shape = {.rank = has_rank ? message.dimensions_size() : NNMUX_UNKNOWN},
                     .scale = message.scale(),
                     .zero_point = message.zero_point()};
  std::fill(std::begin(port.dim_names), std::end(port.dim_names), "");
  for (int axis = 0; axis < port.shape.rank; ++axis) {
    port.shape.dims[axis] = message.dimensions(axis).extent();
    port.dim_names[axis] = info.Keep(message.dimensions(axis).name());
  }
  return port;
}

std::unique_ptr<ModelInfo> ToInfo(const v1::ModelDescription& message) {
  auto info = std::make_unique<ModelInfo>(message.format(), message.device(), message.digest(),
                                          message.weight_bytes());
  for (const v1::Port& port : message.inputs()) info->AddInput(ToPort(port, *info));
  for (const v1::Port& port : message.outputs()) info->AddOutput(ToPort(port, *info));
  for (const v1::Property& entry : message.metadata())
    info->AddMetadata(entry.key(), entry.value());
  return info;
}

// The application reads as much as the shape says, and a remote daemon may be anything.
bool IsWhole(const Output& output) {
  size_t bytes = SizeOf(
      ElementTypeFromNumber(static_cast<int32_t>(output.type)).value_or(ElementType::kUndefined));
  if (std::count(output.shape.begin(), output.shape.end(), 0) != 0) bytes = 0;
  for (const int64_t extent : output.shape) {
    if (extent < 0 || __builtin_mul_overflow(bytes, extent, &bytes)) return false;
  }
  return bytes == output.data.size();
}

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

struct Control::Stub {
  explicit Stub(Line given) : line(std::move(given)), service(line.channel) {}

  void Sign(grpc::ClientContext& context) const {
    if (!token.empty()) context.AddMetadata(kSessionKey, token);
    if (!line.authorization.empty()) context.AddMetadata(kAuthorizationKey, line.authorization);
  }

  absl::Status ToStatus(const grpc::Status& ended, const grpc::ClientContext& context) const {
    absl::Status status(static_cast<absl::StatusCode>(ended.error_code()), ended.error_message());
    if (status.ok() || !line.is_remote) return status;
    status = {status.code(), Printable(ended.error_message())};
    if (context.GetServerTrailingMetadata().count(kNoRetryKey) != 0) {
      status.SetPayload(kNoRetryKey, absl::Cord());
    } else if (absl::IsCancelled(status) || absl::IsInternal(status) || absl::IsUnknown(status)) {
      // What becomes of a call whose connection or stream breaks, here or in a proxy.
      return absl::UnavailableError(status.message());
    }
    return status;
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Service::*method)(grpc::ClientContext*,
                                                                const Request&, Response*),
                                const Request& request, Interruption* interruption = nullptr) {
    grpc::ClientContext context;
    Sign(context);
    Response response;
    if (interruption != nullptr) interruption->Arm([&] { context.TryCancel(); });
    const grpc::Status ended = (service.*method)(&context, request, &response);
    if (interruption != nullptr) {
      interruption->Arm(nullptr);
      if (!ended.ok() && interruption->requested())
        return absl::CancelledError("the run was cancelled");
    }
    NNMUX_RETURN_IF_ERROR(ToStatus(ended, context));
    return response;
  }

  const Line line;
  Service service;
  std::string token;
};

// The call that keeps a remote session open. Its thread learns of the session's end as it happens,
// and keeps gRPC answering the daemon's pings.
class Control::HeldSession {
 public:
  explicit HeldSession(Stub& stub) {
    stub.Sign(context_);
    thread_ = std::thread([this, &stub] { Hold(stub); });
  }
  ~HeldSession() {
    context_.TryCancel();
    thread_.join();
  }

  absl::StatusOr<std::string> AwaitToken(std::chrono::steady_clock::time_point deadline) {
    if (opened_.wait_until(deadline) == std::future_status::ready) return opened_.get();
    return absl::UnavailableError("no answer in time");
  }
  bool has_ended() const { return has_ended_; }

 private:
  void Hold(Stub& stub) {
    const auto call = stub.service.OpenSession(&context_, {});
    v1::OpenSessionResponse answer;
    const bool is_open = call->Read(&answer);
    if (is_open) token_.set_value(answer.token());
    while (call->Read(&answer)) {
    }
    has_ended_ = true;
    absl::Status status = stub.ToStatus(call->Finish(), context_);
    status.Update(absl::UnavailableError("what listens there is not nnmuxd"));
    if (!is_open) token_.set_value(status);
  }

  grpc::ClientContext context_;
  std::promise<absl::StatusOr<std::string>> token_;
  std::future<absl::StatusOr<std::string>> opened_ = token_.get_future();
  std::atomic<bool> has_ended_ = false;
  std::thread thread_;
};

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
  return Loaded{0, ToInfo(model), model.stateful()};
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
  return Loaded{response.model().handle(), ToInfo(response.model()), response.model().stateful()};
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
  Answer answer = {.times = {.submitted_ns = response.submitted_ns(),
                             .started_ns = response.started_ns(),
                             .finished_ns = response.finished_ns(),
                             .queue_ns = response.queue_ns(),
                             .compute_ns = response.compute_ns(),
                             .device_ns = response.device_ns(),
                             .missed = response.missed() ? 1 : 0},
                   .mappings = ToMappings(response.frames())};
  for (v1::Tensor& tensor : *response.mutable_outputs()) {
    answer.outputs.push_back({static_cast<ElementType>(tensor.type()),
                              Shape(tensor.shape().begin(), tensor.shape().end()),
                              std::move(*tensor.mutable_data()), tensor.name()});
    if (!IsWhole(answer.outputs.back())) {
      return absl::InternalError(
          Cat("the daemon's output ", Quoted(tensor.name()), " has not the size of its shape"));
    }
  }
  return answer;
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
