#include "daemon/oip/rest/http_connection.h"

#include <httplib.h>

#include <algorithm>
#include <array>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "daemon/core/inline_call.h"
#include "daemon/oip/rest/routes.h"
#include "daemon/oip/rest/timed_socket.h"

namespace nnmux::oip {
namespace {

using namespace std::chrono_literals;

constexpr char kJsonSizeHeader[] = "Inference-Header-Content-Length";
// For a request's line and headers, and for what may come between two pieces of its body.
constexpr size_t kLongestPreamble = size_t{32} << 10;
// A TLS record, and what is worth a copy to save a packet.
constexpr size_t kBufferBytes = size_t{16} << 10;
// For a client that is still sending a refused body to get to its answer.
constexpr auto kFarewell = 2s;

// Keeps two things in a request's headers from the library. It matches a Range against a pattern,
// which takes a stack frame for each byte, and it decodes "%31" in values, as no proxy would.
class HeaderFilter {
 public:
  // The library skips such a line, in which a proxy on the way may have seen a body's length.
  bool has_malformed_line() const { return has_malformed_line_; }

  char Pass(char letter) {
    CheckSyntax(letter);
    const bool names_range = letter == ':' && absl::EqualsIgnoreCase(start_, "range");
    if (start_.size() <= std::string_view("range").size()) start_ += letter;
    if (letter == '\n') {
      start_.clear();
      is_header_ = true;
    }
    return is_header_ && (names_range || letter == '%') ? '?' : letter;
  }

 private:
  void CheckSyntax(char letter) {
    const bool ends_line = letter == '\n';
    const bool is_blank_line = start_.empty() && letter == '\r';
    is_in_name_ = is_in_name_ && letter != ':' && !is_blank_line;
    has_malformed_line_ |= ends_line != (std::exchange(previous_, letter) == '\r') ||
                           (is_in_name_ && !absl::ascii_isgraph(letter));
    is_in_name_ |= ends_line;
  }

  char previous_ = 0;
  bool is_in_name_ = false;
  bool has_malformed_line_ = false;
  bool is_header_ = false;  // The first line is not.
  std::string start_;       // Of this line.
};

// The library's own time-outs start anew with each byte, and it does not limit a request's headers.
class BoundedStream final : public httplib::Stream {
 public:
  explicit BoundedStream(TimedSocket& socket) : socket_(socket) {}

  void BeginHeaders() { filter_.emplace(); }
  absl::Status EndHeaders() {
    if (!std::exchange(filter_, std::nullopt).value().has_malformed_line()) return absl::OkStatus();
    return Invalid("a header is malformed; expected lines of 'Name: value' that end in CRLF");
  }
  void RenewAllowance() { allowance_ = kLongestPreamble; }
  // Waits until there is something to read.
  bool Fill() {
    if (!unread_.empty()) return true;
    const ssize_t count = Flush() ? socket_.Receive(received_) : -1;
    if (count > 0) unread_ = {received_.data(), static_cast<size_t>(count)};
    return count > 0;
  }
  bool Flush() {
    has_failed_ = has_failed_ || !socket_.Send(unsent_);
    unsent_.clear();
    return !has_failed_;
  }

  bool is_readable() const override { return true; }
  bool is_writable() const override { return true; }
  ssize_t read(char* data, size_t size) override {
    if (allowance_ == 0 || !Fill()) return -1;
    const size_t count = unread_.copy(data, std::min(size, allowance_));
    unread_.remove_prefix(count);
    allowance_ -= count;
    for (size_t at = 0; filter_ && at < count; ++at) data[at] = filter_->Pass(data[at]);
    return static_cast<ssize_t>(count);
  }
  ssize_t write(const char* data, size_t size) override {
    if (unsent_.size() + size <= kBufferBytes) {
      unsent_.append(data, size);
    } else {
      has_failed_ = !Flush() || !socket_.Send({data, size});
    }
    return has_failed_ ? -1 : static_cast<ssize_t>(size);
  }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  // The library refuses sockets that select() could not take, though this class does its waiting.
  socket_t socket() const override { return 0; }

 private:
  TimedSocket& socket_;
  std::array<char, kBufferBytes> received_;
  std::string_view unread_;
  size_t allowance_ = 0;
  std::optional<HeaderFilter> filter_;
  std::string unsent_;
  bool has_failed_ = false;
};

// Nothing if the header is absent.
absl::StatusOr<std::optional<size_t>> SizeIn(const httplib::Request& request, const char* header) {
  const size_t copies = request.get_header_value_count(header);
  if (copies == 0) return std::nullopt;
  const std::string text = request.get_header_value(header);
  const bool is_one = copies == 1 && std::ranges::all_of(text, absl::ascii_isdigit);
  if (size_t size = 0; is_one && absl::SimpleAtoi(text, &size)) return size;
  return Invalid(header, " is ", Quoted(text), ", expected one number");
}

// The length of a request's body, or nothing if it comes in chunks. A proxy on the way must not be
// able to see another end to it.
absl::StatusOr<std::optional<size_t>> BodySizeOf(const httplib::Request& request) {
  NNMUX_ASSIGN_OR_RETURN(const std::optional<size_t> size, SizeIn(request, "Content-Length"));
  const size_t encodings = request.get_header_value_count("Transfer-Encoding");
  if (encodings == 0) return size.value_or(0);
  if (!size && encodings == 1 &&
      absl::EqualsIgnoreCase(request.get_header_value("Transfer-Encoding"), "chunked")) {
    return std::nullopt;
  }
  return Invalid("expected either Content-Length or 'Transfer-Encoding: chunked'");
}

// The library speaks HTTP. It knows of one path, so that it matches no client's text to a pattern.
class Connection final : private httplib::Server {
 public:
  Connection(Protocol& protocol, const RemoteConfig& limits, int fd, TcpConnection& connection)
      : protocol_(protocol), limits_(limits), connection_(connection), socket_(fd) {
    set_keep_alive_max_count(INT_MAX);
    set_keep_alive_timeout(
        std::chrono::duration_cast<std::chrono::seconds>(limits.request_timeout).count());
    set_pre_routing_handler([this](const httplib::Request& request, httplib::Response& response) {
      if (request.method == "POST") return HandlerResponse::Unhandled;
      Respond(request, nullptr, response);
      return HandlerResponse::Handled;
    });
    Post("/",
         [this](const httplib::Request& request, httplib::Response& response,
                const httplib::ContentReader& reader) { Respond(request, &reader, response); });
  }

  void Serve() {
    socket_.AllowTime(limits_.handshake_timeout);
    if (limits_.has_tls()) {
      const auto material = protocol_.access().certificates().Current();
      if (material == nullptr || !socket_.StartTls(material->context.get())) return;
      certificate_names_ = socket_.CertificateNames();
      socket_.AllowTime(limits_.request_timeout);
    }
    while (stream_.Fill()) {
      if (ServeOne()) {
        socket_.AllowTime(limits_.request_timeout);
        continue;
      }
      socket_.AllowTime(kFarewell);
      return socket_.Finish();
    }
  }

 private:
  Core& core() const { return protocol_.core(); }

  // Returns whether another request may follow.
  bool ServeOne() {
    socket_.AllowTime(limits_.request_timeout);
    stream_.RenewAllowance();
    stream_.BeginHeaders();
    is_reusable_ = false;
    const absl::Cleanup leave = [this] {
      memory_.reset();
      if (std::exchange(call_, std::nullopt)) core().activity.Leave();
    };
    bool is_last = false;
    const bool answered = process_request(stream_, /*close_connection=*/false, is_last,
                                          [this](httplib::Request& request) { Simplify(request); });
    return stream_.Flush() && answered && is_reusable_ && !is_last;
  }

  void Simplify(httplib::Request& request) {
    const absl::Status syntax = stream_.EndHeaders();
    path_ = std::exchange(request.path, "/");
    body_size_ = syntax.ok() ? BodySizeOf(request) : syntax;
    // These would let a short request cost much memory or time, or have it taken for a form.
    request.headers.erase("Accept-Encoding");
    request.headers.erase("Content-Type");
  }

  void Respond(const httplib::Request& request, const httplib::ContentReader* reader,
               httplib::Response& response) {
    is_reusable_ = body_size_.ok() && *body_size_ == 0;
    absl::StatusOr<Reply> found = FindReply(request, reader);
    Reply reply = found.ok() ? *std::move(found) : Reply::Of(found.status());
    // The library takes a broken chunk for the last. And a client that connects again is sent to a
    // daemon that is not stopping.
    is_reusable_ = is_reusable_ && body_size_->has_value() && protocol_.access().is_ready();
    if (requester_.peer.tenant == nullptr) is_reusable_ = false;  // A stranger keeps no thread.
    if (!is_reusable_) response.set_header("Connection", "close");
    if (reply.status == 401) response.set_header("WWW-Authenticate", "Bearer");
    const std::optional<size_t> json_size = reply.body.json_size;
    if (json_size) response.set_header(kJsonSizeHeader, Cat(*json_size));
    response.set_header("Content-Type",
                        json_size ? "application/octet-stream" : "application/json");
    response.status = reply.status;
    response.body = std::move(reply.body.bytes);
    socket_.AllowTime(limits_.request_timeout);
  }

  absl::StatusOr<Reply> FindReply(const httplib::Request& request,
                                  const httplib::ContentReader* reader) try {
    NNMUX_RETURN_IF_ERROR(body_size_.status());
    if (reader == nullptr && request.method != "GET" && request.method != "HEAD") {
      return Reply{405, {ToJson(Invalid("expected GET or POST"))}};
    }
    if (auto reply = AnswerProbe(protocol_.access(), path_)) return *std::move(reply);
    NNMUX_RETURN_IF_ERROR(Admit(request));
    std::optional<Body> body;
    if (reader != nullptr) {
      NNMUX_ASSIGN_OR_RETURN(body.emplace().json_size, SizeIn(request, kJsonSizeHeader));
      NNMUX_ASSIGN_OR_RETURN(const bool fits, ReadBody(*reader, body->bytes));
      if (!fits) {
        return Reply{413,
                     {ToJson(OverLimit("the body is over the limit of ", limits_.message_size,
                                       " bytes (remote.message_size)"))}};
      }
    }
    const Call call = {requester_, [this] { return socket_.HasGone(); }, *memory_};
    return Answer(protocol_, call, path_, std::move(body));
  } catch (const std::bad_alloc&) {
    return OverLimit("the daemon is out of memory");
  }

  // As Entrance::Admit() does for gRPC.
  absl::Status Admit(const httplib::Request& request) {
    NNMUX_ASSIGN_OR_RETURN(
        requester_.peer,
        protocol_.access().Identify(request.get_header_value("Authorization"), certificate_names_));
    NNMUX_RETURN_IF_ERROR(connection_.ChargeTo(requester_.peer.tenant));
    memory_ = requester_.NewCharge();
    call_ = requester_.NewCharge();
    core().activity.Enter();
    NNMUX_RETURN_IF_ERROR(core().activity.Admit());
    return call_->Add(Resource::kCalls);
  }

  // Returns whether it is within the limit, which counts bytes after any decompression. Memory is
  // taken as they come, and not for what the client announces.
  absl::StatusOr<bool> ReadBody(const httplib::ContentReader& reader, std::string& bytes) {
    if (*body_size_ == 0) return true;
    bool fits = body_size_->value_or(0) <= limits_.message_size;
    absl::Status charged;
    size_t paid = 0;
    stream_.RenewAllowance();
    is_reusable_ = fits && reader([&](const char* data, size_t size) {
                     stream_.RenewAllowance();
                     const size_t total = bytes.size() + size;
                     fits = total <= limits_.message_size;
                     if (fits && total > paid) {
                       const size_t room = RoomFor(total);
                       charged = ChargeForMessage(core(), *memory_, room - paid);
                       if (!charged.ok()) return false;
                       bytes.reserve(paid = room);
                     }
                     if (fits) bytes.append(data, size);
                     return fits;
                   });
    NNMUX_RETURN_IF_ERROR(charged);
    if (is_reusable_ || !fits) return fits;
    return Invalid("the body is broken, or did not arrive within remote.request_timeout");
  }

  size_t RoomFor(size_t bytes) const {
    const size_t announced = body_size_->value_or(0);
    return std::min(4 * bytes, bytes <= announced ? announced : limits_.message_size);
  }

  Protocol& protocol_;
  const RemoteConfig& limits_;
  TcpConnection& connection_;
  TimedSocket socket_;
  BoundedStream stream_{socket_};
  std::vector<std::string> certificate_names_;

  // These are the current request's.
  std::string path_;
  absl::StatusOr<std::optional<size_t>> body_size_;
  bool is_reusable_ = false;  // Whether the next request starts where this one was read to.
  Requester requester_;
  std::optional<Charge> call_;  // While there is one, the daemon counts the call as in progress.
  std::optional<Charge> memory_;
};

}  // namespace

void ServeHttp(Protocol& protocol, const RemoteConfig& limits, int fd,
               TcpConnection& connection) try {
  Connection(protocol, limits, fd, connection).Serve();
} catch (const std::exception&) {
  // Out of memory, or a header that the library could not take: the connection closes.
}

}  // namespace nnmux::oip
