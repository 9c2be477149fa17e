// What a client sends on one REST connection, from HTTP's first line through to a run.
//
// So that a change to a body need not be matched in its headers, "$BODY" stands for the body's
// length, and "$JSON" for that of its part before "$DATA". "$WAIT" holds back what follows until
// the daemon waits for more.
#include <poll.h>
#include <sys/socket.h>

#include <deque>
#include <nlohmann/json.hpp>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "daemon/oip/rest/http_connection.h"
#include "daemon/oip/types.h"
#include "tests/daemon/process.h"
#include "tests/daemon/test_models.h"
#include "tests/fuzz/idle_core.h"
#include "tests/fuzz/target.h"
#include "tests/support/onnx_text.h"

namespace nnmux::fuzz {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kEndOfHead = "\r\n\r\n";

// It shares the daemon's thread, and acts whenever the daemon would wait for it.
class Client {
 public:
  explicit Client(std::string_view input) : unsent_(absl::StrSplit(ForAbseil(input), "$WAIT")) {
    int ends[2];
    Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) == 0, "there is a socket");
    ours_.Reset(ends[0]);
    daemons_.Reset(ends[1]);
    current = this;
  }
  ~Client() { current = nullptr; }

  int daemons_fd() const { return daemons_.get(); }

  void Send() {
    if (unsent_.empty()) return static_cast<void>(shutdown(ours_.get(), SHUT_WR));
    const std::string& piece = unsent_.front();
    const size_t body = std::min(piece.find(kEndOfHead), piece.size()) + kEndOfHead.size();
    const size_t data = piece.find("$DATA");
    const size_t size = piece.size() - (data != kNowhere ? 5 : 0) - body;
    const std::string bytes = absl::StrReplaceAll(
        piece, {{"$BODY", Cat(size)}, {"$JSON", Cat(data - body)}, {"$DATA", ""}});
    send(ours_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    unsent_.pop_front();
  }

  const std::string& Receive() {
    char block[4096];
    for (ssize_t count = 0; (count = recv(ours_.get(), block, sizeof block, 0)) > 0;) {
      received_.append(block, count);
    }
    return received_;
  }

  static inline thread_local Client* current = nullptr;

 private:
  UniqueFd ours_;
  UniqueFd daemons_;
  std::deque<std::string> unsent_;
  std::string received_;
};

struct Response {
  int status = 0;
  std::string json;
};

std::optional<size_t> NumberIn(std::string_view head, std::string_view header) {
  const size_t at = head.find(Cat("\r\n", header, ": "));
  if (at == kNowhere) return std::nullopt;
  return std::stoul(std::string(head.substr(at + header.size() + 4)));
}

Response TakeResponse(std::string_view& bytes) {
  constexpr std::string_view kStart = "HTTP/1.1 ";
  const size_t end = bytes.find(kEndOfHead);
  Require(bytes.starts_with(kStart) && end != kNowhere, "an answer is HTTP");
  const std::string_view head = bytes.substr(0, end);
  bytes.remove_prefix(end + kEndOfHead.size());
  Response response{std::stoi(std::string(head.substr(kStart.size())))};
  Require(response.status < 500 || response.status == 504, "an error is the client's");
  const size_t size = NumberIn(head, "Content-Length").value_or(0);
  // The answer to HEAD has a length and no body.
  if (size == 0 || bytes.empty() || bytes.starts_with(kStart)) return response;
  const size_t json_size = NumberIn(head, "Inference-Header-Content-Length").value_or(size);
  Require(json_size <= size && size <= bytes.size(), "a body has its stated length");
  response.json = bytes.substr(0, json_size);
  bytes.remove_prefix(size);
  Require(
      nlohmann::json::accept(absl::StrReplaceAll(response.json, {{"NaN", "0"}, {"Infinity", "0"}})),
      Cat("an answer is JSON: ", Printable(response.json)));
  return response;
}

std::string Post(std::string_view path, std::string_view body, std::string_view headers = "") {
  return Cat("POST /v2/", path, " HTTP/1.1\r\n", headers, "Content-Length: $BODY\r\n\r\n", body);
}

// Each gives back its input, and has the name of its datatype.
constexpr std::pair<const char*, const char*> kEchoes[] = {
    {"BOOL", "true, false"},    {"UINT8", "0, 255"},
    {"INT16", "-32768, 7"},     {"UINT64", "18446744073709551615, 1"},
    {"INT64", "-1, 0"},         {"FP16", "65504, -0.0"},
    {"BF16", "1e38, Infinity"}, {"FP32", "7.038531e-26, NaN"},
    {"FP64", "5e-324, -1.5E+3"}};

class RestDoor {
 public:
  RestDoor() {
    using namespace testing;
    for (const auto& [name, data] : kEchoes) {
      const ElementType type = oip::ParseDatatype(name).value();
      models_.Write(Cat(name, ".onnx"), OnnxModel(OnnxInput("x", type) + OnnxOutput("y", type) +
                                                  OnnxNode("Identity", {"x"}, {"y"})));
    }
    models_.Write("lookup.onnx", LookupModel());
    models_.Write("nonzero.onnx", NonZeroModel());
    models_.Write("scores.onnx", SubtractModel());
    models_.Write("scores.toml", "labels = 'compass.txt'");
    models_.Write("compass.txt", "north\n\n\"south\"\n");
    models_.Write("state.onnx", OnnxModel(OnnxInput("x", ElementType::kFloat32, "2") +
                                          OnnxInput("before", ElementType::kFloat32, "2") +
                                          OnnxNode("Add", {"x", "before"}, {"after"}) +
                                          OnnxNode("Neg", {"after"}, {"y"}) + OnnxOutput("y") +
                                          OnnxOutput("after")));
    models_.Write("state.toml", "sequence.feedback.before = 'after'");
    Require(core_->named_models.Configure({.folder = models_.path()}).ok(), "there are models");
    for (const std::shared_ptr<NamedModel>& model : core_->named_models.All()) {
      Require(model->Get(nullptr).ok(), Cat(model->name(), " loads"));
    }

    config_.remote = {.http_listen = "unused", .allow_anonymous = true, .message_size = 1 << 16};
    Limits& limits = config_.tenants.anonymous.limits;
    limits.mapped_memory.value = limits.working_memory.value = 1 << 20;
    core_->tenants.Configure(config_.tenants, {});
    access_.Configure(config_);
    tenant_ = access_.Identify("", {}).value().tenant;
  }

  std::vector<Response> Exchange(std::string_view input) {
    Client client(input);
    {
      oip::Protocol protocol(*core_, access_);
      TcpConnection connection(client.daemons_fd());
      oip::ServeHttp(protocol, config_.remote, client.daemons_fd(), connection);
    }
    RequireIdle(*core_, *tenant_);
    std::vector<Response> responses;
    for (std::string_view rest = client.Receive(); !rest.empty();) {
      responses.push_back(TakeResponse(rest));
    }
    return responses;
  }

 private:
  testing::TempFolder models_;
  Config config_;
  const std::unique_ptr<Core> core_ = Core::Create({.threads = 1, .realtime_priority = 0}).value();
  RemoteAccess access_{core_->tenants};
  std::shared_ptr<Tenant> tenant_;
};

// An echo's answer, sent to it again, must come back the same.
void RequireRoundTrip(RestDoor& door, const std::string& answer) {
  const size_t start = answer.rfind(R"("datatype":)");
  if (start == kNowhere || answer.find(R"("data":)", start) == kNowhere) return;
  const std::string tensor = answer.substr(start);
  for (const auto& [name, data] : kEchoes) {
    if (!answer.starts_with(Cat(R"({"model_name":")", name, "\"")) ||
        !tensor.starts_with(Cat(R"("datatype":")", name, "\"")) || tensor.size() > 1 << 15) {
      continue;
    }
    const std::vector<Response> again =
        door.Exchange(Post(Cat("models/", name, "/infer"), Cat(R"({"inputs":[{)", tensor)));
    Require(again.size() == 1 && again[0].json.ends_with(tensor),
            Cat("a tensor reads back as it was written: ", tensor));
  }
}

}  // namespace

std::vector<std::string> Seeds() {
  const auto infer = [](std::string_view model, std::string_view more, std::string_view datatype,
                        std::string_view data) {
    return Post(Cat("models/", model, "/infer"),
                Cat("{", more, R"("inputs":[{"name":"x","datatype":")", datatype,
                    R"(","shape":[2],"data":[)", data, "]}]}"));
  };
  const auto step = [&](std::string_view flag) {
    return infer("state", Cat(R"("parameters":{"sequence_id":"a",")", flag, R"(":true},)"), "FP32",
                 "1,2");
  };
  std::vector<std::string> seeds = {
      Post("models/scores/versions/1/infer",
           R"({"id":"\u00e9\"","parameters":{"priority":2,"timeout":3600000000,"x":-1,"y":0.5},)"
           R"("inputs":[{"name":"a","datatype":"FP32","shape":[2,3],"data":[[1,2,3],[6,5,4]]},)"
           R"({"name":"b","datatype":"FP32","shape":[2,3],"parameters":{"binary_data_size":24}}],)"
           R"("outputs":[{"name":"difference","parameters":{"classification":3,)"
           R"("binary_data":false}}]}$DATAabcdefghijklmnopqrstuvwx)",
           "Inference-Header-Content-Length: $JSON\r\n"),
      Post("models/nonzero/infer", "abcdefgh", "Inference-Header-Content-Length: 0\r\n"),
      Post("models/lookup/infer", R"({"inputs":[{"datatype":"INT64","shape":[1],"data":[-3]}],)"
                                  R"("parameters":{"binary_data_output":true}})"),
      Cat(step("sequence_start"), "$WAIT", step("sequence_end")),
      Cat("POST /v2/repository/index HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n",
          "9\r\n{\"ready\":\r\n$WAIT5\r\ntrue}\r\n0\r\n\r\n"),
      Post("cudasharedmemory/region/a/unregister", "{}", "Expect: 100-continue\r\n"),
      "GET /v2/health/ready HTTP/1.0\r\nRange: bytes=0-1\r\n\r\n",
      Cat("GET /v2?a=%41 HTTP/1.1\r\nAuthorization: Bearer a\r\n\r\n",
          "HEAD /v2/models/stats HTTP/1.1\r\nConnection: close\r\n\r\n")};
  for (const char* path :
       {"state", "state/config", "scores/config", "%46P32/ready", "FP32/stats"}) {
    seeds.push_back(Cat("GET /v2/models/", path, " HTTP/1.1\r\n\r\n"));
  }
  for (const auto& [name, data] : kEchoes) seeds.push_back(infer(name, "", name, data));
  return seeds;
}

bool Try(std::string_view input) {
  static RestDoor door;
  static const int64_t fds = CountFds();
  const std::vector<Response> responses = door.Exchange(input);
  bool is_accepted = !responses.empty();
  for (const Response& response : responses) {
    is_accepted &= response.status < 400;
    RequireRoundTrip(door, response.json);
  }
  RequireSoon([] { return CountFds() <= fds; }, "no fd is leaked");
  return is_accepted;
}

}  // namespace nnmux::fuzz

// The linker's --wrap sends the product's calls here.
extern "C" int __real_poll(pollfd* fds, nfds_t count, int timeout);
extern "C" int __wrap_poll(pollfd* fds, nfds_t count, int timeout) {
  nnmux::fuzz::Client* const client = nnmux::fuzz::Client::current;
  const bool awaits_client = client != nullptr && fds[0].fd == client->daemons_fd() && timeout != 0;
  while (awaits_client && __real_poll(fds, count, 0) == 0) {
    client->Receive();
    if (fds[0].events == POLLIN) client->Send();
  }
  return __real_poll(fds, count, timeout);
}
