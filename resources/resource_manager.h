#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <vector>

#include <absl/functional/function_ref.h>

#include "millstream/core/device.h"
#include "millstream/resources/resource.h"

namespace millstream {

// A session's resources, by device, container, kind and name. Thread-safe.
//
//   auto area = session.resources().Find<StagingArea>({"frames"});
class ResourceManager {
 public:
  static constexpr std::string_view kAnonymousContainer = "Anonymous";

  using Factory = absl::FunctionRef<absl::StatusOr<std::shared_ptr<Resource>>()>;

  // `first_cpu` is the device of names that give none.
  explicit ResourceManager(std::shared_ptr<Device> first_cpu) : first_cpu_(std::move(first_cpu)) {}
  ~ResourceManager() { Close(); }

  // NOT_FOUND if there is no such resource.
  absl::StatusOr<std::shared_ptr<Resource>> Find(std::string_view kind, const ResourceName& name);
  template <typename R>
  absl::StatusOr<std::shared_ptr<R>> Find(const ResourceName& name) {
    return Downcast<R>(Find(R::kKind, name));
  }

  // Calls `create`, which must not use the manager, if there is no such resource.
  absl::StatusOr<std::shared_ptr<Resource>> FindOrCreate(std::string_view kind,
                                                         const ResourceName& name, Factory create);
  // Constructs an R from `arguments` if there is no such resource.
  template <typename R, typename... Arguments>
  absl::StatusOr<std::shared_ptr<R>> FindOrEmplace(const ResourceName& name,
                                                   const Arguments&... arguments) {
    return Downcast<R>(
        FindOrCreate(R::kKind, name, [&] { return std::make_shared<R>(arguments...); }));
  }

  // Gives `resource` a fresh name and returns the handle that owns it. The manager's entry is weak.
  absl::StatusOr<Tensor> AddAnonymous(std::shared_ptr<Resource> resource, Device* device = nullptr);

  // Destroys the resources of the given containers, or of the default one if none is given.
  void Reset(std::span<const std::string> containers = {});

  // Destroys everything. Later calls are CANCELLED.
  void Close();

  // The living resources, by device, container, kind and name: the first `most` of them.
  std::vector<std::shared_ptr<Resource>> List(size_t most = SIZE_MAX);

  // Shows every resource to `observer`, now and at each change, until it is replaced or null.
  void Observe(const std::shared_ptr<ResourceObserver>& observer);

 private:
  using Key = std::tuple<Device*, std::string, std::string_view, std::string>;

  struct Entry {
    std::shared_ptr<Resource> Living() const;

    std::weak_ptr<Resource> resource;
    std::shared_ptr<Resource> owner;  // Null for an anonymous resource.
  };

  template <typename R>
  static absl::StatusOr<std::shared_ptr<R>> Downcast(
      absl::StatusOr<std::shared_ptr<Resource>> resource) {
    if (!resource.ok()) return resource.status();
    return std::static_pointer_cast<R>(*std::move(resource));
  }

  Device* DeviceOf(const ResourceName& name) const;
  std::shared_ptr<Resource> Lookup(std::string_view kind, const ResourceName& name) const
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);
  Entry& Insert(const std::shared_ptr<Resource>& resource, ResourceName name)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(lock_);

  const std::shared_ptr<Device> first_cpu_;
  Lock lock_;
  // An entry whose resource has been destroyed counts as absent, until a sweep removes it.
  std::map<Key, Entry, std::less<>> entries_ ABSL_GUARDED_BY(lock_);
  std::shared_ptr<ResourceObserver> observer_ ABSL_GUARDED_BY(lock_);
  size_t size_after_sweep_ ABSL_GUARDED_BY(lock_) = 0;
  uint64_t anonymous_count_ ABSL_GUARDED_BY(lock_) = 0;
  bool closed_ ABSL_GUARDED_BY(lock_) = false;
};

}  // namespace millstream
