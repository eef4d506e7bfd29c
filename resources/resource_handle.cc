#include "millstream/resources/resource_handle.h"

namespace millstream {

Tensor ResourceHandle::ToTensor(std::shared_ptr<Resource> resource, Ownership ownership) {
  return Tensor::Scalar(Handle{std::make_shared<ResourceHandle>(std::move(resource), ownership)});
}

absl::StatusOr<const ResourceHandle*> ResourceHandle::FromTensor(const Tensor& tensor) {
  if (tensor.dtype() != DType::kResource || tensor.size() != 1) {
    return InvalidArgument("expected one resource handle but got ", tensor);
  }
  const auto* handle = tensor.data<Handle>()->As<ResourceHandle>();
  if (handle != nullptr) return handle;
  const Payload* payload = tensor.data<Handle>()->payload.get();
  if (payload == nullptr) return InvalidArgument("the resource handle is empty");
  return InvalidArgument("got ", payload->Describe());
}

ResourceHandle::~ResourceHandle() {
  if (owns()) resource_->Destroy();
}

std::string ResourceHandle::Describe() const { return Text("a handle to ", resource_->Title()); }

}  // namespace millstream
