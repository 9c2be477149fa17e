#include "backends/ops/library.h"

#include <link.h>

#include <bit>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "absl/strings/str_replace.h"

// The module's own header, which the linker provides.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[gnu::visibility("hidden")]] const ElfW(Ehdr) __ehdr_start;

namespace nnmux::ops {
namespace {

namespace fs = std::filesystem;

std::string ArchitectureOf(const ElfW(Ehdr) & header) {
  static_assert(std::endian::native == std::endian::little);
  const bool is_big_endian = header.e_ident[EI_DATA] == ELFDATA2MSB;
  const int machine = is_big_endian ? __builtin_bswap16(header.e_machine) : header.e_machine;
  const std::map<int, std::string> names = {{EM_386, "x86"},       {EM_X86_64, "x86-64"},
                                            {EM_ARM, "Arm"},       {EM_AARCH64, "AArch64"},
                                            {EM_QDSP6, "Hexagon"}, {EM_RISCV, "RISC-V"}};
  return Cat(names.contains(machine) ? names.at(machine) : Cat("ELF machine ", machine), " (",
             header.e_ident[EI_CLASS] == ELFCLASS64 ? 64 : 32, "-bit",
             is_big_endian ? ", big-endian)" : ")");
}

// Reads as the loader does, by segments: a library need not have sections.
class ElfFile {
 public:
  explicit ElfFile(const std::string& path)
      : name_(Quoted(fs::path(path).filename().string())), file_(path, std::ios::binary) {}

  absl::Status Read() {
    if (!file_) return ErrnoStatus(name_);
    const auto header = At<ElfW(Ehdr)>(0);
    if (!file_ || std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0) {
      return Invalid(name_, " is not a shared library: it has no ELF header");
    }
    if (ArchitectureOf(header) != ArchitectureOf(__ehdr_start)) {
      return Invalid(name_, " was built for ", ArchitectureOf(header), ", and this machine is ",
                     ArchitectureOf(__ehdr_start), "; build it again from its source");
    }
    if (header.e_type != ET_DYN) {
      return Invalid(name_, " is not a shared library; link it with -shared");
    }
    segments_.resize(header.e_phnum);
    for (size_t index = 0; index < segments_.size(); ++index) {
      segments_[index] = At<ElfW(Phdr)>(header.e_phoff, index);
    }
    for (const ElfW(Phdr) & segment : segments_) {
      // The loader would die of SIGBUS in a file that has been cut short.
      if (segment.p_type == PT_LOAD && segment.p_filesz > 0) {
        At<char>(segment.p_offset, segment.p_filesz - 1);
      }
      if (segment.p_type == PT_DYNAMIC) ReadDynamic(segment.p_offset);
    }
    return file_ ? absl::OkStatus() : Invalid(name_, " is damaged or cut short");
  }

  Symbols exports;
  std::vector<std::string> needed;

 private:
  // Zero once any read has failed.
  template <typename T>
  T At(uint64_t offset, uint64_t index = 0) {
    T value{};
    file_.seekg(static_cast<std::streamoff>(offset + index * sizeof value));
    return file_.read(reinterpret_cast<char*>(&value), sizeof value) ? value : T{};
  }

  std::string TextAt(uint64_t offset) {
    std::string text;
    std::getline(file_.seekg(static_cast<std::streamoff>(offset)), text, '\0');
    return text;
  }

  uint64_t OffsetOf(uint64_t address) const {
    for (const ElfW(Phdr) & segment : segments_) {
      if (segment.p_type == PT_LOAD && address - segment.p_vaddr < segment.p_filesz) {
        return address - segment.p_vaddr + segment.p_offset;
      }
    }
    return UINT64_MAX / 2;
  }

  // The table ends with the chain of its last bucket.
  uint64_t CountInGnuHash(uint64_t table) {
    const auto bucket_count = At<uint32_t>(table, 0);
    const auto first = At<uint32_t>(table, 1);
    const uint64_t buckets =
        table + 4 * sizeof(uint32_t) + At<uint32_t>(table, 2) * sizeof(ElfW(Addr));
    uint64_t last = 0;
    for (uint32_t index = 0; index < bucket_count && file_; ++index) {
      last = std::max<uint64_t>(last, At<uint32_t>(buckets, index));
    }
    if (last < first) return 0;
    while (file_ && At<uint32_t>(buckets, bucket_count + last - first) % 2 == 0) ++last;
    return last + 1;
  }

  void ReadDynamic(uint64_t offset) {
    std::multimap<int64_t, uint64_t> tags;
    for (auto entry = At<ElfW(Dyn)>(offset); entry.d_tag != DT_NULL;
         entry = At<ElfW(Dyn)>(offset, tags.size())) {
      tags.emplace(entry.d_tag, entry.d_un.d_val);
    }
    if (!tags.contains(DT_STRTAB) || !tags.contains(DT_SYMTAB)) return;
    const auto table = [&](int64_t tag) { return OffsetOf(tags.find(tag)->second); };
    const uint64_t strings = table(DT_STRTAB);
    for (const auto& [tag, value] : tags) {
      if (tag == DT_NEEDED) needed.push_back(TextAt(strings + value));
    }
    uint64_t count = 0;
    if (tags.contains(DT_GNU_HASH)) {
      count = CountInGnuHash(table(DT_GNU_HASH));
    } else if (tags.contains(DT_HASH)) {
      count = At<uint32_t>(table(DT_HASH), 1);
    }
    for (uint64_t index = 0; index < count && file_; ++index) {
      const auto symbol = At<ElfW(Sym)>(table(DT_SYMTAB), index);
      if (symbol.st_shndx != SHN_UNDEF) exports.insert(TextAt(strings + symbol.st_name));
    }
  }

  const std::string name_;
  std::ifstream file_;
  std::vector<ElfW(Phdr)> segments_;
};

absl::StatusOr<vendor::Library> Load(const fs::path& path, int flags, Symbols& begun) {
  ElfFile file(path);
  NNMUX_RETURN_IF_ERROR(file.Read());
  // The loader does not look beside a library, but it knows one that is loaded by its soname.
  for (const std::string& name : file.needed) {
    const fs::path beside = path.parent_path() / name;
    std::error_code ignored;
    if (fs::exists(beside, ignored) && begun.insert(name).second) {
      NNMUX_RETURN_IF_ERROR(Load(beside, RTLD_LOCAL, begun).status());
    }
  }
  const std::string name = path;
  absl::StatusOr<vendor::Library> library = vendor::Library::Open({&name, 1}, flags);
  if (library.ok()) return library;
  // The folder is a private copy, whose name tells the reader nothing.
  return Invalid("cannot load ",
                 Printable(absl::StrReplaceAll(library.status().message(),
                                               {{path.parent_path().string() + "/", ""}})));
}

}  // namespace

absl::StatusOr<Symbols> ReadExports(const std::string& path) {
  ElfFile file(path);
  NNMUX_RETURN_IF_ERROR(file.Read());
  return std::move(file.exports);
}

absl::StatusOr<vendor::Library> LoadLibrary(const std::string& path, int flags) {
  Symbols begun;
  return Load(path, flags, begun);
}

}  // namespace nnmux::ops
