// gRPC's C++ API can only poll for new certificates, on a thread, so this uses its C API.
#include "daemon/grpc/tls_credentials.h"

#include <grpc/grpc_security.h>

#include "daemon/grpc/caller.h"
#include "proto/remote.h"

namespace nnmux {
namespace {

constexpr const char* kNameProperties[] = {GRPC_X509_CN_PROPERTY_NAME, GRPC_PEER_DNS_PROPERTY_NAME,
                                           GRPC_PEER_URI_PROPERTY_NAME};

std::string_view TextOf(const grpc_slice& slice) {
  return {reinterpret_cast<const char*>(GRPC_SLICE_START_PTR(slice)), GRPC_SLICE_LENGTH(slice)};
}

std::vector<std::string> NamesIn(const grpc_auth_context* context) {
  std::vector<std::string> names;
  for (const char* property : kNameProperties) {
    auto all = grpc_auth_context_find_properties_by_name(context, property);
    while (const grpc_auth_property* name = grpc_auth_property_iterator_next(&all)) {
      names.emplace_back(name->value, name->value_length);
    }
  }
  return names;
}

void Screen(void* access, grpc_auth_context* context, const grpc_metadata* metadata, size_t count,
            grpc_process_auth_metadata_done_cb done, void* call) {
  std::string_view authorization;
  bool asks_about_health = false;
  for (const grpc_metadata& entry : std::span(metadata, count)) {
    const std::string_view key = TextOf(entry.key);
    const std::string_view value = TextOf(entry.value);
    if (key == kAuthorizationKey && authorization.empty()) authorization = value;
    if (key != ":path") continue;
    asks_about_health =
        value == "/grpc.health.v1.Health/Check" || value == "/grpc.health.v1.Health/Watch";
  }
  const grpc::Status status = asks_about_health
                                  ? grpc::Status::OK
                                  : ToGrpc(static_cast<RemoteAccess*>(access)
                                               ->Identify(authorization, NamesIn(context))
                                               .status());
  done(call, nullptr, 0, nullptr, 0, static_cast<grpc_status_code>(status.error_code()),
       status.error_message().c_str());
}

class Credentials final : public grpc::ServerCredentials {
 public:
  Credentials(RemoteAccess& access, bool asks_for_certificates) : access_(access) {
    // A certificate is never required, since a client may have a token, or ask only about health.
    core_ = grpc_ssl_server_credentials_create_with_options(
        grpc_ssl_server_credentials_create_options_using_config_fetcher(
            asks_for_certificates ? GRPC_SSL_REQUEST_CLIENT_CERTIFICATE_AND_VERIFY
                                  : GRPC_SSL_DONT_REQUEST_CLIENT_CERTIFICATE,
            Fetch, this));
    grpc_server_credentials_set_auth_metadata_processor(core_, {Screen, nullptr, &access});
  }
  ~Credentials() override { grpc_server_credentials_release(core_); }

  void SetAuthMetadataProcessor(
      const std::shared_ptr<grpc::AuthMetadataProcessor>& /*processor*/) override {}

 private:
  int AddPortToServer(const std::string& address, grpc_server* server) override {
    return grpc_server_add_http2_port(server, address.c_str(), core_);
  }

  // gRPC calls it before each handshake, one at a time.
  static grpc_ssl_certificate_config_reload_status Fetch(
      void* state, grpc_ssl_server_certificate_config** config) {
    Credentials& self = *static_cast<Credentials*>(state);
    const std::shared_ptr<const TlsMaterial> material = self.access_.certificates().Current();
    if (material == nullptr) return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_FAIL;
    if (std::exchange(self.in_use_, material) == material) {
      return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_UNCHANGED;
    }
    const grpc_ssl_pem_key_cert_pair pair = {material->key.c_str(), material->certificate.c_str()};
    // gRPC insists on authorities even where it asks no client for a certificate.
    const std::string& roots =
        material->client_ca.empty() ? material->certificate : material->client_ca;
    *config = grpc_ssl_server_certificate_config_create(roots.c_str(), &pair, 1);
    return GRPC_SSL_CERTIFICATE_CONFIG_RELOAD_NEW;
  }

  RemoteAccess& access_;
  grpc_server_credentials* core_;
  std::shared_ptr<const TlsMaterial> in_use_;
};

}  // namespace

std::shared_ptr<grpc::ServerCredentials> TlsCredentials(RemoteAccess& access,
                                                        bool asks_for_certificates) {
  return std::make_shared<Credentials>(access, asks_for_certificates);
}

std::vector<std::string> CertificateNames(const grpc::ServerContext& context) {
  const std::unique_ptr<grpc_auth_context, void (*)(grpc_auth_context*)> properties(
      grpc_call_auth_context(const_cast<grpc::ServerContext&>(context).c_call()),
      grpc_auth_context_release);
  return NamesIn(properties.get());
}

}  // namespace nnmux
