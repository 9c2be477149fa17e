// Daemons on the network: where they are, and how this process proves itself to them.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/status.h"

namespace grpc {
class Channel;
}

namespace nnmux::client {

// gRPC stays up once started: it would shut down on a thread of its own, which races with exit().
void StartGrpc();

// A channel, and what each call on it must carry.
struct Line {
  std::shared_ptr<grpc::Channel> channel;
  std::string authorization;  // Empty for none.
  bool is_remote = false;
};

// Thread-safe.
class Endpoint {
 public:
  enum class Spread { kOneNode, kAllNodes };

  // "[tls://]HOST:PORT[,HOST:PORT]...". The credentials are those that the environment names now.
  static absl::StatusOr<Endpoint> Parse(const std::string& address);

  // A channel with connections of its own. It looks names up and reads the credentials' files anew.
  absl::StatusOr<Line> Dial(Spread spread) const;

  // Adds where a failure to connect happened, and what may mend it.
  absl::Status Explain(const absl::Status& failure) const;
  const std::string& address() const { return address_; }

 private:
  absl::StatusOr<std::string> Target() const;
  absl::StatusOr<std::string> Authorization() const;

  std::string address_;
  std::vector<std::string> nodes_;
  bool uses_tls_ = false;
  std::string token_;
  std::string server_name_;
  // Absolute paths, or empty.
  std::string token_file_;
  std::string ca_file_;
  std::string certificate_file_;
  std::string key_file_;
};

}  // namespace nnmux::client
