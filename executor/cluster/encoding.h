// Turns a message into bytes and back, without copying its large tensors.
#pragma once

#include <vector>

#include "millstream/executor/cluster/landing_ground.h"
#include "millstream/executor/cluster/references.h"

namespace millstream::cluster {

struct Encoded {
  std::string head;          // All of the message but the bulk.
  std::vector<Tensor> bulk;  // Memory that travels on its own, in this order.
};

// Tensors that cannot be encoded, for lack of memory say, become the message's error.
Encoded Encode(Message message, References& references);

// A message whose head has arrived.
class Decoder {
 public:
  struct Room {
    Tensor memory;  // Has no value if it could not be allocated.
    size_t bytes;
  };

  Decoder(std::string_view head, LandingGround& ground);

  Message::Kind kind() const { return message_.kind; }

  // Where the bulk must be written before Finish().
  const std::vector<Room>& rooms() const { return rooms_; }

  Message Finish(int from, References& references) &&;

 private:
  struct Objects {  // A tensor of strings, handles or variants, which came as bytes.
    size_t position;
    DType dtype;
    Shape shape;
  };

  void ReadTensor(Unpacker& head, LandingGround& ground);

  Message message_;
  std::vector<Room> rooms_;
  std::vector<Objects> objects_;
};

}  // namespace millstream::cluster
