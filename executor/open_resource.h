// What Session::OpenResource() returns.
#pragma once

#include <memory>
#include <vector>

#include "millstream/core/dtype.h"
#include "millstream/resources/resource.h"

namespace millstream {

// A resource found by its shared_name, or by the name of a node that declares or uses it. If no
// step has created it yet, it is created as that node describes. NOT_FOUND lists the names there
// are; INVALID_ARGUMENT if a shared_name stands for several, in other containers or on other
// devices.
struct OpenedResource {
  std::shared_ptr<Resource> resource;

  // What the graph expects a staging area or a variable to hold. Empty if it does not say.
  std::vector<DType> types = {};
};

}  // namespace millstream
