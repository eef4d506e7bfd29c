// Scratch files, and the pieces of the file formats, for tests that write them by hand.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace millstream::testing {

// A folder that lasts as long as the object. Its path has a space in it.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ~ScratchFolder();

  std::string Path(std::string_view name = "") const;

  // Makes any missing folders, and returns the path.
  std::string Write(std::string_view name, std::string_view bytes) const;
  std::string Read(std::string_view name) const;

 private:
  std::string path_;
};

// One field of a binary Protocol Buffer.
std::string Field(int number, std::string_view bytes);
std::string Field(int number, int64_t value);

// A node of a text graph. Each item is an input, or an attribute such as "T=type: DT_FLOAT".
std::string TextNode(std::string_view name, std::string_view op,
                     std::initializer_list<std::string_view> items = {});
// `dtype` is such as "DT_FLOAT", and `fields` such as "float_val: 2".
std::string TextConst(std::string_view name, std::string_view dtype, std::string_view fields);

// A .npy file. `descr` is such as "'<f4'", and `shape` such as "(2, 3)".
std::string Npy(std::string_view descr, std::string_view shape, std::string_view elements,
                bool fortran = false, char version = 1);

}  // namespace millstream::testing
