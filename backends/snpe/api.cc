#include "backends/snpe/api.h"

#include <algorithm>

#include "backends/vendor/library.h"

namespace nnmux::snpe {
namespace {

struct Meaning {
  int32_t first;
  int32_t last;
  absl::StatusCode code;
  const char* text;
};

// The first that holds a code counts. A fault of the device is INTERNAL, since to a client
// UNAVAILABLE means that its worker or its daemon has gone.
using enum absl::StatusCode;
constexpr Meaning kMeanings[] = {
    {15, 15, kResourceExhausted, "out of memory"},
    {106, 107, kInvalidArgument, "the model does not take these input shapes"},
    {100, 199, kInvalidArgument, "the settings do not suit the model"},
    {312, 312, kUnimplemented,
     "the file's format is not this runtime's; convert the model with the SDK of the same version, "
     "and note that 2.x reads no file of 1.x"},
    {309, 309, kInternal, "the container could not be written"},
    {300, 399, kInvalidArgument, "the file is damaged, or is from another version of the SDK"},
    {407, 407, kInternal, "the network failed"},
    {400, 499, kInvalidArgument, "the network cannot be built"},
    {500, 500, kFailedPrecondition, "none of the chosen runtimes is available"},
    {600, 603, kUnimplemented, "the CPU runtime does not support a layer"},
    {606, 606, kInternal, "a UDO failed"},
    {818, 818, kInternal, "a UDO failed"},
    {913, 913, kInternal, "a UDO failed"},
    {800, 803, kUnimplemented, "the GPU runtime does not support a layer"},
    {900, 903, kUnimplemented, "the DSP runtime does not support a layer"},
    {904, 904, kFailedPrecondition,
     "the DSP's stub library is missing; put the SDK's libraries in library_path"},
    {908, 908, kInternal,
     "the DSP does not answer; check that ADSP_LIBRARY_PATH has the SDK's skeleton libraries"},
    {911, 911, kInternal, "the DSP has crashed"},
    {914, 914, kFailedPrecondition, "a UDO package is missing; see nnmux op add --for snpe"},
    {1010, 1010, kUnimplemented,
     "a UDO is missing or declines its layer; see nnmux op add --for snpe"},
    {1000, 1099, kUnimplemented, "no chosen runtime supports a layer"},
    {1106, 1108, kFailedPrecondition,
     "a UDO package is missing or broken; see nnmux op add --for snpe"},
    {1400, 1403, kUnimplemented, "the AIP runtime does not support a layer"},
    {1404, 1404, kFailedPrecondition,
     "the AIP's stub library is missing; put the SDK's libraries in library_path"},
    {1500, 1599, kFailedPrecondition, "the init cache in the file does not suit this chip or SDK"},
    {2000, 2000, kUnimplemented, "the runtime does not support it"},
    {2002, 2002, kResourceExhausted, "out of memory"},
    {2006, 2006, kFailedPrecondition, "this SDK does not support this chip"},
    {2008, 2009, kFailedPrecondition,
     "the libraries on the host and the DSP are missing or of different versions; check "
     "library_path and ADSP_LIBRARY_PATH"},
    {7033, 7033, kAborted, "it took longer than timeout_ms"},
};

absl::Status Translate(const Api& api, Code code, std::string_view call) {
  const auto number = static_cast<int32_t>(code);
  const Meaning* const meaning =
      std::find_if(std::begin(kMeanings), std::end(kMeanings),
                   [&](const Meaning& it) { return it.first <= number && number <= it.last; });
  const bool is_known = meaning != std::end(kMeanings);
  const char* const detail = api.ErrorCode_GetLastErrorString();
  const std::string message =
      Cat(call, " failed", is_known ? ": " : "", is_known ? meaning->text : "", " (SNPE ",
          Printable(api.version), ", error ", number, detail != nullptr && *detail != 0 ? ": " : "",
          Printable(detail != nullptr ? detail : ""), ")");
  // Or a later failure that sets no error would be given this one.
  api.ErrorCode_clearLastErrorCode();
  return {is_known ? meaning->code : kInternal, message};
}

}  // namespace

absl::StatusOr<Api> Api::Open(const std::string& library) {
  NNMUX_ASSIGN_OR_RETURN(vendor::Library opened, vendor::Library::Open({&library, 1}));
  Api api;
  api.path = opened.path();
  if (opened.Find<void>("Snpe_Util_GetLibraryVersion") == nullptr) {
    return absl::UnavailableError(Cat(api.path, " has no C API, as in SNPE 1.x; expected 2.x"));
  }
#define NNMUX_REQUIRE(name, ...) opened.Require("Snpe_" #name, api.name);
#define NNMUX_OPTIONAL(name, ...) opened.Optional("Snpe_" #name, api.name);
#define NNMUX_MAPPING(name, ...) api.maps_fds &= api.name != nullptr;
  NNMUX_SNPE_REQUIRED(NNMUX_REQUIRE)
  NNMUX_SNPE_OPTIONAL(NNMUX_OPTIONAL)
  NNMUX_SNPE_MAPPING(NNMUX_OPTIONAL)
  NNMUX_SNPE_MAPPING(NNMUX_MAPPING)
#undef NNMUX_REQUIRE
#undef NNMUX_OPTIONAL
#undef NNMUX_MAPPING
  NNMUX_RETURN_IF_ERROR(opened.Finish());

  NNMUX_ASSIGN_OR_RETURN(const Handle version,
                         NNMUX_SNPE_MAKE(api, DlVersion, Util_GetLibraryVersion));
  const char* const text = api.DlVersion_ToString(version.get());
  api.version = text != nullptr ? text : "";
  if (api.DlVersion_GetMajor(version.get()) != 2) {
    return absl::UnavailableError(
        Cat(api.path, " has the version ", Quoted(api.version), ", expected 2.x"));
  }
  return api;
}

absl::Status Api::Checked(Code code, std::string_view call) const {
  return code == Code{} ? absl::OkStatus() : Translate(*this, code, call);
}

absl::Status Api::LastError(std::string_view call) const {
  return Translate(*this, ErrorCode_getLastErrorCode(), call);
}

absl::StatusOr<Handle> Api::Own(void* made, DeleteFunction* release, std::string_view call) const {
  if (made == nullptr) return LastError(call);
  return Handle(made, {release});
}

absl::StatusOr<Handle> Api::MakeShape(std::span<const int64_t> extents) const {
  const std::vector<size_t> sizes(extents.begin(), extents.end());
  return NNMUX_SNPE_MAKE(*this, TensorShape, TensorShape_CreateDimsSize, sizes.data(),
                         sizes.size());
}

absl::StatusOr<Handle> Api::MakeNames(std::span<const std::string> names) const {
  NNMUX_ASSIGN_OR_RETURN(Handle list, NNMUX_SNPE_MAKE(*this, StringList, StringList_Create));
  for (const std::string& name : names) {
    NNMUX_RETURN_IF_ERROR(NNMUX_SNPE_CALL(*this, StringList_Append, list.get(), name.c_str()));
  }
  return list;
}

}  // namespace nnmux::snpe
