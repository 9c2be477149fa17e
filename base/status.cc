#include "base/status.h"

#include <cerrno>
#include <clocale>
#include <cwchar>
#include <cwctype>

namespace nnmux {

absl::Status WithContext(const absl::Status& status, std::string_view context) {
  if (status.ok()) return status;
  return {status.code(), Cat(context, ": ", status.message())};
}

absl::Status ErrnoStatus(std::string_view what) {
  return absl::ErrnoToStatus(errno, ForAbseil(what));
}

std::string Printable(std::string_view text) {
  const int callers_errno = errno;  // For ErrnoStatus(Quoted(path)).
  static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
  const locale_t callers_locale = uselocale(kUtf8);
  std::string printable;
  while (!text.empty()) {
    std::mbstate_t state{};
    wchar_t character = 0;
    size_t length = std::mbrtowc(&character, text.data(), text.size(), &state);
    if (length > 0 && length <= text.size() && std::iswprint(character) != 0) {
      printable += text.substr(0, length);
    } else {
      length = 1;
      printable += Cat("\\x", absl::Hex(static_cast<unsigned char>(text[0]), absl::kZeroPad2));
    }
    text.remove_prefix(length);
  }
  uselocale(callers_locale);
  errno = callers_errno;
  return printable;
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 300;
  return Cat("'", Printable(text.substr(0, kLongest)), text.size() > kLongest ? "...'" : "'");
}

}  // namespace nnmux
