#include "millstream/core/tensor.h"

#include <memory>
#include <stdexcept>

#include "millstream/core/allocator.h"
#include "millstream/core/memory_guard.h"

namespace millstream {
namespace {

// One block: this header, then the elements.
class alignas(kBlockAlignment) HostBuffer final : public Buffer {
 public:
  static HostBuffer* Create(DType dtype, size_t count) {
    return new (AllocateBlock(BlockBytes(dtype, count))) HostBuffer(dtype, count);
  }

  void* elements() { return this + 1; }

 private:
  HostBuffer(DType dtype, size_t count) : dtype_(dtype), count_(count) {
    Visit(ObjectTypes{}, dtype_, [&]<typename T>() {
      std::uninitialized_value_construct_n(static_cast<T*>(elements()), count_);
    });
  }

  static size_t BlockBytes(DType dtype, size_t count) {
    return sizeof(HostBuffer) + (count * SizeOf(dtype));
  }

  // A variant or handle may hold tensors that hold others, to any depth. Past a few levels, buffers
  // wait in a list for the outermost call instead of filling the stack.
  void Destroy() noexcept override {
    if (dtype_ != DType::kVariant && dtype_ != DType::kResource) return Free();
    constexpr int kMaxDepth = 16;
    static constinit thread_local int depth = 0;
    static constinit thread_local HostBuffer* waiting = nullptr;
    if (depth == kMaxDepth) {
      next_waiting_ = std::exchange(waiting, this);
      return;
    }
    ++depth;
    Free();
    while (depth == 1 && waiting != nullptr) std::exchange(waiting, waiting->next_waiting_)->Free();
    --depth;
  }

  void Free() noexcept {
    Visit(ObjectTypes{}, dtype_,
          [&]<typename T>() { std::destroy_n(static_cast<T*>(elements()), count_); });
    FreeBlock(this, BlockBytes(dtype_, count_));
  }

  const DType dtype_;
  const size_t count_;
  HostBuffer* next_waiting_ = nullptr;
};

class BorrowedBuffer final : public Buffer, public BlockAllocated {
 public:
  explicit BorrowedBuffer(absl::AnyInvocable<void() &&> release) : release_(std::move(release)) {
    MarkBorrowed();
  }
  ~BorrowedBuffer() override {
    if (release_) std::move(release_)();
  }

 private:
  absl::AnyInvocable<void() &&> release_;
};

}  // namespace

Tensor::Tensor(DType dtype, const Shape& shape) : shape_(shape), dtype_(dtype) {
  if (IsPlain(dtype) && bytes() <= kInlineBytes) return;
  HostBuffer* buffer = HostBuffer::Create(dtype, size());
  buffer_ = buffer;
  storage_.pointer = buffer->elements();
}

Tensor Tensor::Zeros(DType dtype, const Shape& shape) {
  Tensor tensor(dtype, shape);
  if (IsPlain(dtype)) std::memset(tensor.mutable_data(), 0, tensor.bytes());
  return tensor;
}

Tensor Tensor::Borrow(DType dtype, const Shape& shape, void* data,
                      absl::AnyInvocable<void() &&> release) {
  return {dtype, shape, new BorrowedBuffer(std::move(release)), data};
}

Tensor Tensor::View(int64_t first, const Shape& shape) const {
  Tensor view = *this;
  view.shape_ = shape;
  if (first == 0) return view;
  const std::byte* start = data() + (first * SizeOf(dtype_));
  if (buffer_ != nullptr) {
    view.storage_.pointer = const_cast<std::byte*>(start);
  } else {
    std::memcpy(view.storage_.bytes, start, view.bytes());
  }
  return view;
}

Tensor Tensor::Clone() const {
  RequireOnHost(dtype_);
  Tensor copy(dtype_, shape_);
  CopyElements(*this, 0, copy, 0, size());
  return copy;
}

Tensor Tensor::Stored() && {
  if (dtype_ == DType::kVariant) {
    for (const Variant& element : values<Variant>()) {
      if (element.payload) element.payload->OnStored();
    }
  }
  return buffer_ != nullptr && buffer_->borrowed() ? Clone() : std::move(*this);
}

void Tensor::ThrowMisread(DType dtype) const {
  throw std::logic_error(Text("a ", *this, " tensor", device() != nullptr ? " on a device" : "",
                              " was read as ", dtype, " on the host"));
}

void Tensor::ThrowMiscount(size_t count) const {
  throw std::logic_error(Text("a ", *this, " tensor does not have ", count, " elements"));
}

void CopyElements(const Tensor& from, int64_t from_first, Tensor& to, int64_t to_first,
                  int64_t count) {
  const bool copied = Visit(ObjectTypes{}, from.dtype(), [&]<typename T>() {
    memory::CopyObjects(from.data<T>() + from_first, count, to.mutable_data<T>() + to_first);
  });
  if (copied || count == 0) return;
  const size_t size = SizeOf(from.dtype());
  std::memcpy(to.mutable_data() + (to_first * size), from.data() + (from_first * size),
              count * size);
}

std::string ToString(const Tensor& tensor) { return Text(tensor.dtype(), tensor.shape()); }

}  // namespace millstream
