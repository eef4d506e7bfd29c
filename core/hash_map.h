// Abseil's hash tables, made safe against a failed allocation. Its own are left corrupt if they
// fail to grow, so these move to a larger table just before that would happen.
#pragma once

#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>

namespace millstream {

template <typename Table>
class SafelyGrowing : private Table {
 public:
  using Table::begin, Table::end, Table::size, Table::empty, Table::clear;
  using Table::contains, Table::count, Table::find, Table::erase, Table::extract;
  using typename Table::const_iterator, typename Table::iterator, typename Table::value_type;
  using typename Table::node_type;

  SafelyGrowing() = default;
  template <typename Iterator>
  SafelyGrowing(Iterator first, Iterator last) {
    insert(first, last);
  }
  SafelyGrowing(std::initializer_list<value_type> values)
      : SafelyGrowing(values.begin(), values.end()) {}

  auto insert(const value_type& value) { return WithRoom().insert(value); }

  template <typename Iterator>
  void insert(Iterator first, Iterator last) {
    for (; first != last; ++first) insert(*first);
  }

  template <typename... Arguments>
  auto emplace(Arguments&&... arguments) {
    return WithRoom().emplace(std::forward<Arguments>(arguments)...);
  }

  // The rest are for maps.

  template <typename... Arguments>
  auto try_emplace(const typename Table::key_type& key, Arguments&&... arguments) {
    return WithRoom().try_emplace(key, std::forward<Arguments>(arguments)...);
  }
  auto& operator[](const typename Table::key_type& key) { return WithRoom()[key]; }
  auto& at(const typename Table::key_type& key) { return Table::at(key); }
  auto& at(const typename Table::key_type& key) const { return Table::at(key); }

 private:
  // A table of 31 slots or more that is under three quarters full never allocates.
  Table& WithRoom() {
    Table& table = *this;
    if (table.size() < table.capacity() / 4 * 3) return table;
    Table larger(table.capacity() < 31 ? 31 : (2 * table.capacity()) + 1);
    larger.merge(table);
    table.swap(larger);
    return table;
  }
};

template <typename Key, typename Value>
using HashMap = SafelyGrowing<absl::flat_hash_map<Key, Value>>;

template <typename Key>
using HashSet = SafelyGrowing<absl::flat_hash_set<Key>>;

}  // namespace millstream
