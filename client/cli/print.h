// Output for people and for scripts.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "nlohmann/json_fwd.hpp"

namespace nnmux::cli {

using Json = nlohmann::ordered_json;
using Table = std::vector<std::vector<std::string>>;

// Both escape the text, which may come from a model or another user. `alignment` has an 'l' or an
// 'r' for each column.
void PrintLine(std::string_view text);
void PrintTable(const Table& rows, std::string_view alignment);

// On one line, in ASCII.
void PrintJson(const Json& json);

// "1.5 MiB"
std::string Bytes(double count);
// "12.3 ms"
std::string Duration(double microseconds);

}  // namespace nnmux::cli
