#include "millstream/resources/resource_manager.h"

#include <algorithm>

#include "millstream/resources/resource_handle.h"

namespace millstream {
namespace {

absl::Status Closed() { return Cancelled("the session is closed"); }

}  // namespace

// A destroyed resource is empty, so letting go of it under the manager's lock frees nothing else.
std::shared_ptr<Resource> ResourceManager::Entry::Living() const {
  std::shared_ptr<Resource> found = resource.lock();
  return found != nullptr && !found->destroyed() ? found : nullptr;
}

Device* ResourceManager::DeviceOf(const ResourceName& name) const {
  return name.device != nullptr ? name.device : first_cpu_.get();
}

std::shared_ptr<Resource> ResourceManager::Lookup(std::string_view kind,
                                                  const ResourceName& name) const {
  const auto entry = entries_.find(std::tuple(DeviceOf(name), std::string_view(name.container),
                                              kind, std::string_view(name.name)));
  return entry == entries_.end() ? nullptr : entry->second.Living();
}

ResourceManager::Entry& ResourceManager::Insert(const std::shared_ptr<Resource>& resource,
                                                ResourceName name) {
  if (entries_.size() > 2 * size_after_sweep_) {
    std::erase_if(entries_, [](const auto& entry) { return entry.second.Living() == nullptr; });
    size_after_sweep_ = entries_.size();
  }
  name.device = DeviceOf(name);
  Entry& entry = entries_[{name.device, name.container, resource->kind(), name.name}];
  resource->device_ = name.device->shared_from_this();
  resource->name_ = std::move(name);
  if (observer_ != nullptr) resource->SetObserver(observer_);
  entry = {.resource = resource};
  return entry;
}

absl::StatusOr<std::shared_ptr<Resource>> ResourceManager::Find(std::string_view kind,
                                                                const ResourceName& name) {
  return FindOrCreate(kind, name, [&] {
    return NotFound("there is no ", kind, " named ", Quoted(name.name), " in container ",
                    Quoted(name.container), " on ", DeviceOf(name)->name());
  });
}

absl::StatusOr<std::shared_ptr<Resource>> ResourceManager::FindOrCreate(std::string_view kind,
                                                                        const ResourceName& name,
                                                                        Factory create) {
  const LockGuard guard(lock_);
  if (closed_) return Closed();
  if (std::shared_ptr<Resource> found = Lookup(kind, name)) return found;
  MILLSTREAM_ASSIGN_OR_RETURN(std::shared_ptr<Resource> created, create());
  Insert(created, name).owner = created;
  return created;
}

absl::StatusOr<Tensor> ResourceManager::AddAnonymous(std::shared_ptr<Resource> resource,
                                                     Device* device) {
  const LockGuard guard(lock_);
  if (closed_) return Closed();
  Insert(resource,
         {Text("_anonymous_", ++anonymous_count_), std::string(kAnonymousContainer), device});
  return ResourceHandle::ToTensor(std::move(resource), ResourceHandle::kOwns);
}

void ResourceManager::Reset(std::span<const std::string> containers) {
  for (const std::shared_ptr<Resource>& resource : List()) {
    const std::string& container = resource->name().container;
    if (containers.empty() ? container == ResourceName::kDefaultContainer
                           : std::ranges::count(containers, container) > 0) {
      resource->Destroy();
    }
  }
}

void ResourceManager::Close() {
  {
    const LockGuard guard(lock_);
    closed_ = true;
  }
  for (const std::shared_ptr<Resource>& resource : List()) resource->Destroy();
}

std::vector<std::shared_ptr<Resource>> ResourceManager::List(size_t most) {
  std::vector<std::shared_ptr<Resource>> resources;
  const LockGuard guard(lock_);
  for (const auto& [key, entry] : entries_) {
    if (resources.size() == most) break;
    if (std::shared_ptr<Resource> resource = entry.Living()) resources.push_back(resource);
  }
  return resources;
}

void ResourceManager::Observe(const std::shared_ptr<ResourceObserver>& observer) {
  {
    const LockGuard guard(lock_);
    observer_ = observer;
  }
  for (const std::shared_ptr<Resource>& resource : List()) resource->SetObserver(observer);
}

}  // namespace millstream
