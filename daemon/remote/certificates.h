// The daemon's TLS material, which follows its files.
#pragma once

#include <openssl/types.h>

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "base/status.h"
#include "daemon/config/config.h"

namespace nnmux {

// A certificate and the key that belongs to it.
struct TlsMaterial {
  // As PEM.
  std::string certificate;
  std::string key;
  std::string client_ca;
  // The same for SSL_new(). It verifies a client's certificate, if it offers one.
  std::shared_ptr<SSL_CTX> context;
};

// Thread-safe.
class Certificates {
 public:
  // Whether the files, if there are any, can be read and fit together.
  static absl::Status Check(const RemoteConfig& config);

  void Configure(TlsFiles files);
  // For one handshake: the same object until a file changes. Files that do not fit together, as in
  // the middle of a renewal, are logged and passed over. Null without TLS.
  std::shared_ptr<const TlsMaterial> Current();

 private:
  std::mutex mutex_;
  TlsFiles files_;
  std::string stamp_;  // Of the files when they were last read.
  std::shared_ptr<const TlsMaterial> material_;
};

// The common name, and the DNS and URI alternative names. `certificate` may be null.
std::vector<std::string> NamesOf(const X509* certificate);

}  // namespace nnmux
