#include "millstream/tests/support/files.h"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "millstream/core/text.h"

namespace millstream::testing {
namespace {

std::string Varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

}  // namespace

ScratchFolder::ScratchFolder()
    : path_(std::filesystem::temp_directory_path() / "mill stream XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) throw std::runtime_error("cannot make " + path_);
}

ScratchFolder::~ScratchFolder() { std::filesystem::remove_all(path_); }

std::string ScratchFolder::Path(std::string_view name) const { return Text(path_, "/", name); }

std::string ScratchFolder::Write(std::string_view name, std::string_view bytes) const {
  const std::filesystem::path path = Path(name);
  std::filesystem::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string ScratchFolder::Read(std::string_view name) const {
  return (std::ostringstream() << std::ifstream(Path(name), std::ios::binary).rdbuf()).str();
}

std::string Field(int number, std::string_view bytes) {
  return Text(Varint((number << 3) | 2), Varint(bytes.size()), bytes);
}

std::string Field(int number, int64_t value) { return Varint(number << 3) + Varint(value); }

std::string TextNode(std::string_view name, std::string_view op,
                     std::initializer_list<std::string_view> items) {
  std::string text = Text("node { name: '", name, "' op: '", op, "'");
  for (const std::string_view item : items) {
    const size_t equals = item.find('=');
    text += equals == std::string_view::npos ? Text(" input: '", item, "'")
                                             : Text(" attr { key: '", item.substr(0, equals),
                                                    "' value { ", item.substr(equals + 1), " } }");
  }
  return text + " }\n";
}

std::string TextConst(std::string_view name, std::string_view dtype, std::string_view fields) {
  return TextNode(
      name, "Const",
      {Text("dtype=type: ", dtype), Text("value=tensor { dtype: ", dtype, " ", fields, " }")});
}

std::string Npy(std::string_view descr, std::string_view shape, std::string_view elements,
                bool fortran, char version) {
  const std::string header =
      Text("{'descr': ", descr, ", 'fortran_order': ", fortran ? "True" : "False",
           ", 'shape': ", shape, ", }\n");
  std::string start = std::string("\x93NUMPY") + version + '\0' + static_cast<char>(header.size());
  start.resize(version == 1 ? 10 : 12);
  return Text(start, header, elements);
}

}  // namespace millstream::testing
