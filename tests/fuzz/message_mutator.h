#pragma once

#include <memory>
#include <string_view>

#include <google/protobuf/message.h>

#include "millstream/tests/fuzz/target.h"

namespace millstream::fuzz {

// An empty message of one of the library's own types, such as "GraphDef".
std::unique_ptr<google::protobuf::Message> NewMessage(std::string_view type);

// Changes, adds or removes one field somewhere within `root`. New values mostly come from other
// places in it, so that an input becomes another node's name and an attribute another's value.
void MutateMessage(google::protobuf::Message& root, Random& random);

}  // namespace millstream::fuzz
