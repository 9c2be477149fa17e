#include "daemon/local/model_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/models/model_proxy.h"

namespace nnmux {

absl::StatusOr<UniqueFd> OpenModelFile(Session& session, Handle model, uint32_t index) {
  NNMUX_ASSIGN_OR_RETURN(const auto held, session.Find<HeldModel>(model));
  if (!held->is_upload) {
    return absl::PermissionDeniedError("the files of a named model stay in the daemon");
  }
  const std::shared_ptr<ModelVersion> version = held->model->proxy->version();
  const ModelFiles& files = version->files();
  if (index > files.weights.size()) {
    return Invalid("the file's index is ", index, ", expected 0 to ", files.weights.size());
  }
  const SealedFile& file =
      index == 0 ? files.model : std::next(files.weights.begin(), index - 1)->second;
  // The file's owner would tell this client who else runs the model.
  struct stat facts = {};
  if (fstat(file.fd(), &facts) != 0 || facts.st_uid != session.peer().uid) {
    return absl::PermissionDeniedError("the daemon does not share this file");
  }
  UniqueFd copy(fcntl(file.fd(), F_DUPFD_CLOEXEC, 0));
  if (!copy.valid()) return ErrnoStatus("copying the model's fd");
  return copy;
}

}  // namespace nnmux
