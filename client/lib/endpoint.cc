#include "client/lib/endpoint.h"

#include <grpc/grpc.h>
#include <grpcpp/create_channel.h>
#include <netdb.h>

#include <algorithm>
#include <filesystem>
#include <mutex>
#include <random>

#include "absl/strings/ascii.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "base/files.h"
#include "proto/remote.h"
#include "shm/addresses.h"
#include "shm/tokens.h"

namespace nnmux::client {
namespace {

// gRPC calls it the least backoff. Its 20 s would keep a client from the next node for that long.
constexpr int kConnectTimeoutMs = 5000;
// A node that is back gets calls again within this.
constexpr int kLongestBackoffMs = 5000;

std::string Variable(const char* name) {
  const char* const value = secure_getenv(name);
  return value != nullptr ? value : "";
}

std::string PathIn(const char* name) {
  std::error_code ignored;
  const std::string path = Variable(name);
  return path.empty() ? path : std::filesystem::absolute(path, ignored).string();
}

// The error does not quote the path, in case the variable holds the secret itself.
absl::StatusOr<std::string> ReadNamedFile(const char* variable, const std::string& path) {
  if (path.empty()) return "";
  absl::StatusOr<std::string> contents = ReadFile(path);
  if (!contents.ok()) {
    return Invalid("reading the file that ", variable, " names: ", contents.status().message());
  }
  if (contents->empty()) return Invalid("the file that ", variable, " names is empty");
  return contents;
}

// gRPC would only say that it has nothing to connect to.
absl::StatusOr<std::string> ReadPem(const char* variable, const std::string& path,
                                    const char* kind) {
  NNMUX_ASSIGN_OR_RETURN(std::string text, ReadNamedFile(variable, path));
  if (path.empty() || text.find(Cat(kind, "-----")) != std::string::npos) return text;
  return Invalid("the file that ", variable, " names has no ", kind, " in PEM form");
}

// Appends "10.0.0.1:5" or "[::1]:5" for each of a node's addresses.
void Resolve(const HostAndPort& node, std::vector<std::string>& addresses) {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  if (getaddrinfo(node.host.c_str(), nullptr, &hints, &list) != 0) return;
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(list, freeaddrinfo);
  for (const addrinfo* entry = list; entry != nullptr; entry = entry->ai_next) {
    char ip[NI_MAXHOST] = "";
    getnameinfo(entry->ai_addr, entry->ai_addrlen, ip, sizeof ip, nullptr, 0, NI_NUMERICHOST);
    addresses.push_back(entry->ai_family == AF_INET ? Cat(ip, ":", node.port)
                                                    : Cat("[", ip, "]:", node.port));
  }
}

}  // namespace

void StartGrpc() {
  static std::once_flag started;
  std::call_once(started, grpc_init);
}

absl::StatusOr<Endpoint> Endpoint::Parse(const std::string& address) {
  Endpoint endpoint;
  endpoint.address_ = address;
  const bool says_tls = address.starts_with(kTlsScheme);
  endpoint.nodes_ = absl::StrSplit(address.substr(says_tls ? sizeof kTlsScheme - 1 : 0), ',');
  for (std::string& node : endpoint.nodes_) {
    absl::StripAsciiWhitespace(&node);
    if (const auto parsed = ParseAddress(node); parsed && parsed->port != 0) continue;
    return Invalid("the network address is ", Quoted(address),
                   "; expected [tls://]HOST:PORT, or several with commas between");
  }
  endpoint.token_ = Variable("NNMUX_TOKEN");
  endpoint.token_file_ = PathIn("NNMUX_TOKEN_FILE");
  endpoint.ca_file_ = PathIn("NNMUX_TLS_CA");
  endpoint.certificate_file_ = PathIn("NNMUX_TLS_CERT");
  endpoint.key_file_ = PathIn("NNMUX_TLS_KEY");
  endpoint.server_name_ = Variable("NNMUX_TLS_NAME");
  if (endpoint.certificate_file_.empty() != endpoint.key_file_.empty()) {
    return Invalid("only one of NNMUX_TLS_CERT and NNMUX_TLS_KEY is set; expected both or neither");
  }
  // So a token never travels in the clear.
  endpoint.uses_tls_ = says_tls || !endpoint.token_.empty() || !endpoint.token_file_.empty() ||
                       !endpoint.ca_file_.empty() || !endpoint.certificate_file_.empty() ||
                       !endpoint.server_name_.empty();
  return endpoint;
}

absl::StatusOr<std::string> Endpoint::Target() const {
  if (nodes_.size() == 1) return Cat("dns:///", nodes_.front());
  // gRPC takes a list only as numbers, all of one family.
  std::vector<std::string> addresses;
  for (const std::string& node : nodes_) {
    if (const auto parsed = ParseAddress(node)) Resolve(*parsed, addresses);
  }
  if (addresses.empty()) return absl::UnavailableError("none of the names resolves");
  // A session goes to the first that answers.
  std::shuffle(addresses.begin(), addresses.end(), std::random_device());
  const auto is_ipv6 = [](const std::string& address) { return address.starts_with('['); };
  if (std::none_of(addresses.begin(), addresses.end(), is_ipv6)) {
    return Cat("ipv4:", absl::StrJoin(addresses, ","));
  }
  for (std::string& address : addresses) {
    if (!is_ipv6(address)) address = Cat("[::ffff:", address.insert(address.find(':'), "]"));
  }
  return Cat("ipv6:", absl::StrJoin(addresses, ","));
}

absl::StatusOr<std::string> Endpoint::Authorization() const {
  if (token_.empty() && token_file_.empty()) return "";
  std::string token = token_;
  if (token.empty()) {
    NNMUX_ASSIGN_OR_RETURN(token, ReadNamedFile("NNMUX_TOKEN_FILE", token_file_));
  }
  // The daemon's file may have several, and can be used as it is.
  const absl::StatusOr<std::vector<std::string>> tokens = ParseTokens(token, /*shortest=*/1);
  if (!tokens.ok()) {
    return Invalid(token_.empty() ? "NNMUX_TOKEN_FILE" : "NNMUX_TOKEN", ": ",
                   tokens.status().message());
  }
  return Cat(kBearer, tokens->front());
}

absl::StatusOr<Line> Endpoint::Dial(Spread spread) const {
  NNMUX_ASSIGN_OR_RETURN(std::string authorization, Authorization());
  NNMUX_ASSIGN_OR_RETURN(const std::string target, Target());
  grpc::SslCredentialsOptions tls;
  NNMUX_ASSIGN_OR_RETURN(tls.pem_root_certs, ReadPem("NNMUX_TLS_CA", ca_file_, "CERTIFICATE"));
  NNMUX_ASSIGN_OR_RETURN(tls.pem_cert_chain,
                         ReadPem("NNMUX_TLS_CERT", certificate_file_, "CERTIFICATE"));
  NNMUX_ASSIGN_OR_RETURN(tls.pem_private_key, ReadPem("NNMUX_TLS_KEY", key_file_, "PRIVATE KEY"));
  StartGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetMaxReceiveMessageSize(-1);
  arguments.SetLoadBalancingPolicyName(spread == Spread::kAllNodes ? "round_robin" : "pick_first");
  // Every node's certificate is checked against it.
  arguments.SetString(GRPC_ARG_DEFAULT_AUTHORITY,
                      server_name_.empty() ? nodes_.front() : Printable(server_name_));
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  // A web proxy in the environment is not meant for this.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_SERVICE_CONFIG_DISABLE_RESOLUTION, 1);
  arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, kConnectTimeoutMs);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, kLongestBackoffMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  const auto credentials =
      uses_tls_ ? grpc::SslCredentials(tls) : grpc::InsecureChannelCredentials();
  return Line{grpc::CreateCustomChannel(target, credentials, arguments), std::move(authorization),
              /*is_remote=*/true};
}

absl::Status Endpoint::Explain(const absl::Status& failure) const {
  const char* hint = "";
  if (absl::IsUnauthenticated(failure)) {
    hint = " (see NNMUX_TOKEN_FILE, or NNMUX_TLS_CERT and NNMUX_TLS_KEY)";
  } else if (absl::IsUnavailable(failure)) {
    hint = uses_tls_ ? " (over TLS: is the daemon there, with a certificate for that name or "
                       "NNMUX_TLS_NAME that NNMUX_TLS_CA has signed?)"
                     : " (without TLS: if the daemon is there and has it, set NNMUX_TLS_CA)";
  }
  return {failure.code(),
          Cat("connecting to nnmuxd at ", Quoted(address_), ": ", failure.message(), hint)};
}

}  // namespace nnmux::client
