#include "daemon/remote/certificates.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "absl/strings/str_join.h"
#include "base/files.h"
#include "daemon/log.h"

namespace nnmux {
namespace {

std::string StampOf(const TlsFiles& files) {
  std::string stamp;
  for (const std::string* path : {&files.certificate, &files.key, &files.client_ca}) {
    stamp += Cat(*path, " ", absl::StrJoin(nnmux::StampOf(*path), " "), " ");
  }
  return stamp;
}

absl::Status ReadPem(const char* key, const std::string& path, std::string& text) {
  absl::StatusOr<std::string> contents = ReadFile(path);
  if (!contents.ok()) return WithContext(contents.status(), Cat(key, ": ", Quoted(path)));
  text = *std::move(contents);
  return absl::OkStatus();
}

absl::Status Unusable(const char* key, const std::string& path, const char* expected) {
  const char* const reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return Invalid(key, " is ", Quoted(path), "; expected ", expected,
                 reason != nullptr ? Cat(" (", reason, ")") : "");
}

absl::StatusOr<std::shared_ptr<const TlsMaterial>> Load(const TlsFiles& files) {
  auto material = std::make_shared<TlsMaterial>();
  NNMUX_RETURN_IF_ERROR(ReadPem("remote.certificate", files.certificate, material->certificate));
  NNMUX_RETURN_IF_ERROR(ReadPem("remote.key", files.key, material->key));
  SSL_CTX* const context = SSL_CTX_new(TLS_server_method());
  if (context == nullptr) return absl::InternalError("OpenSSL did not start");
  material->context.reset(context, SSL_CTX_free);
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // A resumed session would skip the check of the client's certificate.
  SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
  SSL_CTX_set_options(context, SSL_OP_NO_TICKET | SSL_OP_NO_RENEGOTIATION);
  SSL_CTX_set_num_tickets(context, 0);
  // The default would ask the terminal for a passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, files.certificate.c_str()) != 1) {
    return Unusable("remote.certificate", files.certificate, "a PEM certificate");
  }
  if (SSL_CTX_use_PrivateKey_file(context, files.key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Unusable("remote.key", files.key, "the certificate's PEM key, without a passphrase");
  }
  if (files.client_ca.empty()) return material;
  NNMUX_RETURN_IF_ERROR(ReadPem("remote.client_ca", files.client_ca, material->client_ca));
  if (SSL_CTX_load_verify_file(context, files.client_ca.c_str()) != 1) {
    return Unusable("remote.client_ca", files.client_ca, "PEM certificates");
  }
  SSL_CTX_set_verify(context, SSL_VERIFY_PEER, nullptr);
  return material;
}

std::string TextOf(const ASN1_STRING* text) {
  unsigned char* utf8 = nullptr;
  const int size = ASN1_STRING_to_UTF8(&utf8, text);
  std::string result(reinterpret_cast<const char*>(utf8), std::max(size, 0));
  OPENSSL_free(utf8);
  return result;
}

}  // namespace

absl::Status Certificates::Check(const RemoteConfig& config) {
  return config.enabled() && config.has_tls() ? Load(config.tls).status() : absl::OkStatus();
}

void Certificates::Configure(TlsFiles files) {
  const std::lock_guard lock(mutex_);
  files_ = std::move(files);
}

std::shared_ptr<const TlsMaterial> Certificates::Current() {
  const std::lock_guard lock(mutex_);
  if (files_.certificate.empty()) return nullptr;
  std::string stamp = StampOf(files_);
  if (stamp == stamp_) return material_;
  auto loaded = Load(files_);
  // What was checked may not be what was read. The next handshake reads them again.
  if (material_ != nullptr && stamp != StampOf(files_)) return material_;
  stamp_ = std::move(stamp);
  if (!loaded.ok()) {
    Log(Severity::kWarning, Cat("keeping the old TLS certificate: ", loaded.status().message()));
    return material_;
  }
  if (material_ != nullptr) Log(Severity::kInfo, "reloaded the TLS certificate");
  return material_ = *std::move(loaded);
}

std::vector<std::string> NamesOf(const X509* certificate) {
  std::vector<std::string> names;
  if (certificate == nullptr) return names;
  const X509_NAME* const subject = X509_get_subject_name(certificate);
  if (const int index = X509_NAME_get_index_by_NID(subject, NID_commonName, -1); index >= 0) {
    names.push_back(TextOf(X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index))));
  }
  auto* const others = static_cast<GENERAL_NAMES*>(
      X509_get_ext_d2i(certificate, NID_subject_alt_name, nullptr, nullptr));
  for (int index = 0; index < sk_GENERAL_NAME_num(others); ++index) {
    const GENERAL_NAME& name = *sk_GENERAL_NAME_value(others, index);
    if (name.type == GEN_DNS || name.type == GEN_URI) names.push_back(TextOf(name.d.ia5));
  }
  GENERAL_NAMES_free(others);
  return names;
}

}  // namespace nnmux
