#include "daemon/grpc/reflection.h"

#include <google/protobuf/descriptor.pb.h>

#include "grpc/reflection/v1alpha/reflection.grpc.pb.h"
#include "proto/stream_reading.h"

namespace nnmux {
namespace {

namespace pb = grpc::reflection::v1alpha;
using google::protobuf::DescriptorPool;
using google::protobuf::FileDescriptor;
using Question = pb::ServerReflectionRequest;
using Answer = pb::ServerReflectionResponse;

// An answer repeats its question, and looking up a symbol costs the square of its length.
constexpr size_t kLargestQuestion = 4096;

// A client asks by name for any file that this one imports.
absl::Status Describe(const FileDescriptor* file, std::string_view wanted, Answer& answer) {
  if (file == nullptr) return absl::NotFoundError(Cat("no file matches ", Quoted(wanted)));
  google::protobuf::FileDescriptorProto description;
  file->CopyTo(&description);
  answer.mutable_file_descriptor_response()->add_file_descriptor_proto(
      description.SerializeAsString());
  return absl::OkStatus();
}

class Reflection final : public pb::ServerReflection::Service {
 public:
  explicit Reflection(std::vector<std::string> services) : services_(std::move(services)) {}

  grpc::Status ServerReflectionInfo(grpc::ServerContext* /*context*/,
                                    grpc::ServerReaderWriter<Answer, Question>* stream) override {
    grpc::Status fault;
    for (Question question; ReadOrExplain(*stream, question, fault);) {
      if (const size_t size = question.ByteSizeLong(); size > kLargestQuestion) {
        return ToGrpc(OverLimit("the question has ", size, " bytes, over reflection's limit of ",
                                kLargestQuestion));
      }
      Answer answer;
      answer.set_valid_host(question.host());
      *answer.mutable_original_request() = question;
      if (const grpc::Status status = ToGrpc(Fill(question, answer)); !status.ok()) {
        answer.mutable_error_response()->set_error_code(status.error_code());
        answer.mutable_error_response()->set_error_message(status.error_message());
      }
      if (!stream->Write(answer)) break;
    }
    return fault;
  }

 private:
  // The daemon's schemas are proto3, and have no extensions.
  absl::Status Fill(const Question& question, Answer& answer) const {
    const DescriptorPool& pool = *DescriptorPool::generated_pool();
    switch (question.message_request_case()) {
      case Question::kListServices:
        for (const std::string& name : services_) {
          answer.mutable_list_services_response()->add_service()->set_name(name);
        }
        return absl::OkStatus();
      case Question::kFileByFilename:
        return Describe(pool.FindFileByName(question.file_by_filename()),
                        question.file_by_filename(), answer);
      case Question::kFileContainingSymbol:
        return Describe(pool.FindFileContainingSymbol(question.file_containing_symbol()),
                        question.file_containing_symbol(), answer);
      case Question::kFileContainingExtension:
        return absl::NotFoundError("there is no such extension");
      case Question::kAllExtensionNumbersOfType: {
        const std::string& type = question.all_extension_numbers_of_type();
        if (pool.FindMessageTypeByName(type) == nullptr) {
          return absl::NotFoundError(Cat("no type is named ", Quoted(type)));
        }
        answer.mutable_all_extension_numbers_response()->set_base_type_name(type);
        return absl::OkStatus();
      }
      default:
        return Unsupported("the question is empty, or of an unknown kind");
    }
  }

  const std::vector<std::string> services_;
};

}  // namespace

NamedService ReflectionService(std::vector<std::string> services) {
  const std::string name = pb::ServerReflection::service_full_name();
  services.push_back(name);
  return {name, std::make_unique<Reflection>(std::move(services))};
}

}  // namespace nnmux
