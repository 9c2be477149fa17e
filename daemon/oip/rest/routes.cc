#include "daemon/oip/rest/routes.h"

#include <algorithm>

#include "absl/strings/str_split.h"
#include "daemon/oip/types.h"

namespace nnmux::oip {
namespace {

namespace pb = inference;

// The protocol says no to a question of health with any status from 400 to 499.
Reply YesOrNo(const char* question, bool yes) {
  return {yes ? 200 : 400, {Cat("{\"", question, "\":", yes ? "true" : "false", "}")}};
}

// A body with no JSON is the data of the model's one input, and has every output sent as binary.
absl::Status ReadBareTensor(Protocol& protocol, const Call& call, const pb::ModelRequest& model,
                            std::string data, pb::ModelInferRequest& request) {
  pb::ModelMetadataResponse metadata;
  NNMUX_RETURN_IF_ERROR(protocol.ModelMetadata(call, model, metadata));
  if (metadata.inputs_size() != 1 || std::ranges::count(metadata.inputs(0).shape(), -1) > 1) {
    return Invalid("a body without JSON needs a model with one input and one open extent at most");
  }
  const pb::ModelMetadataResponse::Tensor& port = metadata.inputs(0);
  NNMUX_ASSIGN_OR_RETURN(const ElementType type, ParseDatatype(port.datatype()));
  auto open = static_cast<int64_t>(data.size() / SizeOf(type));
  for (const int64_t extent : port.shape()) open /= std::max<int64_t>(extent, 1);
  pb::ModelInferRequest::Input& input = *request.add_inputs();
  input.set_datatype(port.datatype());
  for (const int64_t extent : port.shape()) input.add_shape(extent < 0 ? open : extent);
  request.add_raw_input_contents(std::move(data));
  (*request.mutable_parameters())["binary_data_output"].set_bool_param(true);
  return absl::OkStatus();
}

// One request, whose path is taken apart from the front.
class Route {
 public:
  Route(Protocol& protocol, const Call& call, std::string_view path, std::optional<Body> body)
      : protocol_(protocol), call_(call), path_(path), body_(std::move(body)) {
    if (path.ends_with('/')) path.remove_suffix(1);
    parts_ = absl::StrSplit(ForAbseil(path), '/');
  }

  absl::StatusOr<Reply> Follow() {
    if (!Take("") || !Take("v2")) return Unknown();
    if (IsGet({})) return Ask(&Protocol::ServerMetadata, pb::Nothing());
    if (Take("models")) return FollowModels();
    if (Take("repository")) return FollowRepository();
    if (Take("systemsharedmemory") || Take("cudasharedmemory")) return FollowSharedMemory();
    return Unknown();
  }

 private:
  using Words = std::initializer_list<std::string_view>;

  bool Take(std::string_view word) {
    const bool is_next = next_ < parts_.size() && parts_[next_] == word;
    next_ += is_next ? 1 : 0;
    return is_next;
  }
  std::string TakeAny() { return next_ < parts_.size() ? parts_[next_++] : ""; }
  bool RestIs(Words words) const {
    return std::ranges::equal(std::span(parts_).subspan(next_), words);
  }
  bool IsGet(Words words) const { return !body_ && RestIs(words); }
  bool IsPost(Words words) const { return body_ && RestIs(words); }

  absl::Status Unknown() const {
    return absl::NotFoundError(Cat("there is no ", body_ ? "POST " : "GET ", Quoted(path_)));
  }

  template <typename Request, typename Response>
  absl::StatusOr<Reply> Ask(absl::Status (Protocol::*method)(const Call&, const Request&,
                                                             Response&),
                            const Request& request) {
    Response response;
    NNMUX_RETURN_IF_ERROR((protocol_.*method)(call_, request, response));
    if constexpr (std::is_same_v<Response, pb::ReadyResponse>) {
      return YesOrNo("ready", response.ready());
    } else if constexpr (std::is_same_v<Response, pb::ModelConfigResponse>) {
      return Reply{.body = {ToJson(response.config())}};
    } else {
      return Reply{.body = {ToJson(response)}};
    }
  }

  absl::StatusOr<Reply> FollowModels() {
    pb::ModelRequest model;
    if (IsGet({"stats"})) return Ask(&Protocol::ModelStatistics, model);
    model.set_name(TakeAny());
    if (Take("versions")) model.set_version(TakeAny());
    if (IsPost({"infer"})) return Infer(model);
    if (IsGet({})) return Ask(&Protocol::ModelMetadata, model);
    if (IsGet({"ready"})) return Ask(&Protocol::ModelReady, model);
    if (IsGet({"config"})) return Ask(&Protocol::ModelConfig, model);
    if (IsGet({"stats"})) return Ask(&Protocol::ModelStatistics, model);
    return Unknown();
  }

  absl::StatusOr<Reply> Infer(const pb::ModelRequest& model) {
    Core& core = protocol_.core();
    pb::ModelInferRequest request;
    request.set_model_name(model.name());
    request.set_model_version(model.version());
    NNMUX_RETURN_IF_ERROR(
        body_->json_size == 0
            ? ReadBareTensor(protocol_, call_, model, std::move(body_->bytes), request)
            : ReadInferRequest(core, *body_, call_.charge, request));
    // From here on, the run pays for the inputs.
    body_.reset();
    call_.charge.Clear();
    pb::ModelInferResponse response;
    NNMUX_RETURN_IF_ERROR(protocol_.ModelInfer(call_, request, response));
    request.mutable_raw_input_contents()->DeleteSubrange(0, request.raw_input_contents_size());
    NNMUX_ASSIGN_OR_RETURN(Body body, WriteInferResponse(core, request, response, call_.charge));
    return Reply{.body = std::move(body)};
  }

  absl::StatusOr<Reply> FollowRepository() {
    if (IsPost({"index"})) {
      pb::RepositoryIndexRequest request;
      NNMUX_RETURN_IF_ERROR(ReadRequest(body_->bytes, request));
      return Ask(&Protocol::RepositoryIndex, request);
    }
    if (!Take("models")) return Unknown();
    // No remote client is an administrator, so the body does not matter.
    pb::RepositoryModelRequest request;
    request.set_model_name(TakeAny());
    if (IsPost({"load"})) return Ask(&Protocol::RepositoryModelLoad, request);
    if (IsPost({"unload"})) return Ask(&Protocol::RepositoryModelUnload, request);
    return Unknown();
  }

  absl::StatusOr<Reply> FollowSharedMemory() {
    if (Take("region")) TakeAny();
    if (IsGet({"status"})) return Reply{.body = {"[]"}};
    if (IsPost({"unregister"})) return Reply{.body = {"{}"}};
    return IsPost({"register"}) ? Protocol::NoSharedMemory() : Unknown();
  }

  Protocol& protocol_;
  const Call& call_;
  const std::string_view path_;
  std::optional<Body> body_;
  std::vector<std::string> parts_;
  size_t next_ = 0;
};

int HttpStatusOf(absl::StatusCode code) {
  switch (code) {
    case absl::StatusCode::kInvalidArgument:
    case absl::StatusCode::kFailedPrecondition:
    case absl::StatusCode::kOutOfRange:
    case absl::StatusCode::kUnimplemented:  // A proxy would take 501 for a fault of the daemon's.
    case absl::StatusCode::kCancelled:
      return 400;
    case absl::StatusCode::kUnauthenticated:
      return 401;
    case absl::StatusCode::kPermissionDenied:
      return 403;
    case absl::StatusCode::kNotFound:
      return 404;
    case absl::StatusCode::kResourceExhausted:
      return 429;
    case absl::StatusCode::kUnavailable:
      return 503;
    case absl::StatusCode::kDeadlineExceeded:
      return 504;
    default:
      return 500;
  }
}

}  // namespace

Reply Reply::Of(const absl::Status& error) { return {HttpStatusOf(error.code()), {ToJson(error)}}; }

std::optional<Reply> AnswerProbe(const RemoteAccess& access, std::string_view path) {
  if (path == "/v2/health/live") return YesOrNo("live", true);
  if (path == "/v2/health/ready") return YesOrNo("ready", access.is_ready());
  return std::nullopt;
}

Reply Answer(Protocol& protocol, const Call& call, std::string_view path,
             std::optional<Body> body) {
  absl::StatusOr<Reply> reply = Route(protocol, call, path, std::move(body)).Follow();
  return reply.ok() ? *std::move(reply) : Reply::Of(reply.status());
}

}  // namespace nnmux::oip
