#include "millstream/tests/exploration/model.h"

#include <algorithm>

namespace millstream::exploration {
namespace {

using enum Verb;
using enum absl::StatusCode;
using Outcome = std::optional<Answer>;

constexpr std::nullopt_t kWaits = std::nullopt;

class Model {
 public:
  Model(const Place& place, State& state, const Request& request)
      : place_(place),
        state_(state),
        held_(state.held),
        request_(request),
        op_(request.op),
        action_(op_.action) {}

  Outcome Apply() {
    switch (action_.verb) {
      case kSize:
        return Answer{.values = {CountComplete()}};
      case kIncompleteSize:
        return Answer{.values = {std::ssize(held_) - CountComplete()}};
      case kClose:
      case kCloseAndCancel:
        return Close();
      case kPutBack:
        return PutBack();
      case kClear:
        held_.clear();
        state_.lent.clear();
        return Answer{};
      case kReset:
        state_ = {.locked = state_.locked};
        return Answer{};
      default:
        break;
    }
    if (place_.kind == Kind::kStagingArea) return action_.puts() ? Stage() : Unstage();
    if (place_.is_map()) return action_.puts() ? PutIntoMap() : GetFromMap();
    if (place_.is_queue()) return action_.puts() ? Enqueue() : Dequeue();
    if (place_.kind == Kind::kBarrier) return action_.puts() ? Insert() : TakeFromBarrier();
    if (place_.is_iterator()) return action_.verb == kInit ? Init() : GetNext();
    return place_.kind == Kind::kMutex ? LockOrUnlock() : Count();
  }

 private:
  using Position = std::vector<Element>::iterator;

  bool closed() const { return state_.close != nullptr; }
  Outcome WaitUnlessClosed() const { return closed() ? Outcome(Answer{kOutOfRange}) : kWaits; }
  int64_t CountComplete() const { return std::ranges::count_if(held_, &Element::complete); }

  int64_t Value(int row, int part) const {
    return action_.Value(op_.turn, row) + (part * Action::kValuesPerPart);
  }

  Position Find(int64_t key, bool complete) {
    return std::ranges::find_if(held_, [&](const Element& element) {
      return element.key == key && element.complete() == complete;
    });
  }

  bool HasRoom(int64_t elements, int words = 0) const {
    for (const Element& element : held_) words += element.words;
    return (place_.capacity == 0 ||
            std::ssize(held_) + elements <= std::max(place_.capacity, request_.demand)) &&
           (place_.most_words == 0 || words <= place_.most_words);
  }
  bool CanNeverFit(int words) const { return place_.most_words > 0 && words > place_.most_words; }

  Position Add(Element element) {
    element.arrival = state_.arrivals++;
    return held_.insert(held_.end(), element);
  }

  Element Remove(Position position) {
    Element element = *position;
    held_.erase(position);
    element.taker = &op_;
    state_.lent.insert(std::ranges::upper_bound(state_.lent, element), element);
    return element;
  }

  Answer PutBack() {
    const auto is_ours = [this](const Element& element) { return element.taker == op_.undone; };
    for (const Element& element : state_.lent) {
      if (is_ours(element)) held_.insert(std::ranges::upper_bound(held_, element), element);
    }
    return {std::erase_if(state_.lent, is_ours) > 0 ? kOk : kFailedPrecondition};
  }

  Answer Close() {
    const bool cancels = action_.verb == kCloseAndCancel;
    const bool is_barrier = place_.kind == Kind::kBarrier;
    if (cancels ? is_barrier && state_.cancelled : closed() && (is_barrier || place_.is_queue())) {
      return {kCancelled};
    }
    if (!closed()) state_.close = &op_;
    if (cancels) std::erase_if(held_, [](const Element& element) { return !element.complete(); });
    state_.cancelled = state_.cancelled || cancels;
    return {};
  }

  Outcome Stage() {
    if (CanNeverFit(action_.words)) return Answer{kResourceExhausted};
    return Enqueue();
  }

  Outcome Unstage() {
    const int index = action_.key;
    if (place_.capacity > 0 && index >= place_.capacity) return Answer{kInvalidArgument};
    if (index >= std::ssize(held_)) return WaitUnlessClosed();
    if (action_.mistyped) return Answer{kInternal};
    return Answer{.values = {(action_.takes() ? Remove(held_.begin()) : held_[index]).parts[0]}};
  }

  Outcome PutIntoMap() {
    const int part = action_.part;
    const bool whole = part == Action::kNone;
    const int words = action_.words * (whole ? 2 : 1);
    if (CanNeverFit(words)) return Answer{kResourceExhausted};
    if (closed()) return Answer{kCancelled};
    const bool occupied = Find(action_.key, /*complete=*/true) != held_.end();
    if (whole && occupied) return Answer{kInvalidArgument};
    if (const auto begun = Find(action_.key, /*complete=*/false); !whole && begun != held_.end()) {
      if (occupied || begun->parts[part] != 0) return Answer{kInvalidArgument};
      begun->parts[part] = Value(0, part);
      begun->words += words;
      return Answer{.needs_turn = false};
    }
    if (!HasRoom(1, words)) return kWaits;
    Add({.key = action_.key,
         .parts = {part == 1 ? 0 : Value(0, 0), part == 0 ? 0 : Value(0, 1)},
         .words = words});
    return Answer{};
  }

  Outcome GetFromMap() {
    auto found = Find(action_.key, /*complete=*/true);
    if (action_.verb == kTakeAny) {
      for (int key = 1; key < Action::kKeys && found == held_.end(); ++key) found = Find(key, true);
      const auto got = op_.values.empty() ? held_.end() : Find(op_.values[0], /*complete=*/true);
      if (place_.kind == Kind::kMap && got != held_.end()) found = got;
    }
    if (found == held_.end()) return WaitUnlessClosed();
    if (action_.mistyped) return Answer{kInternal};
    Values values(found->parts.begin(), found->parts.end());
    if (action_.verb == kTakeAny) values.insert(values.begin(), found->key);
    if (action_.takes()) held_.erase(found);
    return Answer{.values = values};
  }

  Outcome Enqueue() {
    if (closed()) return Answer{kCancelled};
    if (!HasRoom(1, action_.words)) return kWaits;
    const int64_t value = Value(request_.row, 0);
    Add({.key = action_.Key(request_.row), .parts = {value, value}, .words = action_.words});
    return Answer{};
  }

  Outcome Dequeue() {
    if (action_.mistyped) return Answer{kInvalidArgument};
    const int64_t size = std::ssize(held_);
    if (!closed() && size < action_.count + place_.reserve) return kWaits;
    if (size < (action_.verb == kTakeUpTo ? 1 : action_.count)) return Answer{kOutOfRange};
    Values priorities;
    Values values;
    while (std::ssize(values) < action_.count && !held_.empty()) {
      auto next = held_.begin();
      if (place_.kind == Kind::kPriorityQueue) {
        next = std::ranges::min_element(held_, {}, &Element::key);
        priorities.push_back(next->key);
      } else if (place_.kind == Kind::kShuffleQueue && values.size() < op_.values.size()) {
        const auto was_got = [&](const Element& e) {
          return e.parts[0] == op_.values[values.size()];
        };
        next = std::min(std::ranges::find_if(held_, was_got), held_.end() - 1);
      }
      values.push_back(Remove(next).parts[0]);
    }
    values.insert(values.begin(), priorities.begin(), priorities.end());
    return Answer{.values = values};
  }

  Outcome Insert() {
    if (state_.cancelled) return Answer{kCancelled};
    int new_keys = 0;
    for (int row = 0; row < action_.count; ++row) {
      const auto begun = Find(action_.Key(row), /*complete=*/false);
      if (begun == held_.end()) {
        ++new_keys;
      } else if (begun->parts[action_.part] != 0) {
        return Answer{kInvalidArgument};
      }
    }
    if (new_keys > 0) {
      if (closed()) return Answer{kCancelled};
      if (place_.capacity > 0 && new_keys > place_.capacity) return Answer{kInvalidArgument};
      if (!HasRoom(new_keys)) return kWaits;
    }
    for (int row = 0; row < action_.count; ++row) {
      auto element = Find(action_.Key(row), /*complete=*/false);
      if (element == held_.end()) element = Add({.key = action_.Key(row), .index = state_.inserts});
      element->parts[action_.part] = Value(row, action_.part);
    }
    if (new_keys > 0) ++state_.inserts;
    return Answer{.needs_turn = new_keys > 0};
  }

  Outcome TakeFromBarrier() {
    if (action_.mistyped) return Answer{kInvalidArgument};
    int64_t count = action_.count;
    if (closed()) {
      const bool any_will_do = action_.verb == kTakeUpTo;
      const bool waits = !any_will_do || action_.patient || request_.came_before_close;
      const int64_t reachable = waits ? std::ssize(held_) : CountComplete();
      if (reachable < (any_will_do ? 1 : count)) return Answer{kOutOfRange};
      count = std::min(count, reachable);
    }
    if (CountComplete() < count) return kWaits;
    Values columns(4 * count);
    for (int64_t row = 0; row < count; ++row) {
      const Element element = Remove(std::ranges::find_if(held_, &Element::complete));
      columns[row] = INT64_MIN + element.index;
      columns[count + row] = element.key;
      columns[(2 * count) + row] = element.parts[0];
      columns[(3 * count) + row] = element.parts[1];
    }
    return Answer{.values = columns};
  }

  Answer Init() {
    state_ = {.incarnation = state_.incarnation + 1, .init = &op_};
    for (int row = 0; row < action_.count; ++row) {
      Add({.key = row % place_.shards, .parts = {Value(row, 0), Value(row, 0)}});
    }
    return {.values = place_.shards > 1 ? Values{state_.incarnation} : Values{}};
  }

  Outcome GetNext() {
    if (state_.init == nullptr) return Answer{kFailedPrecondition};
    Answer answer;
    if (place_.shards > 1) {
      if (op_.values[0] != state_.incarnation) return Answer{kInvalidArgument};
      answer.values = {state_.incarnation};
    }
    const Action& init = state_.init->action;
    const auto next = Find(action_.key, /*complete=*/true);
    const bool at_end = next == held_.end();
    for (int shard = 0; shard < place_.shards; ++shard) {
      // What another shard has to buffer before this get's turn comes. Finding the end is a turn.
      const auto in_the_way = std::ranges::count(held_.begin(), next, shard, &Element::key) +
                              (at_end && init.count % place_.shards == shard ? 1 : 0);
      if (shard != action_.key && in_the_way > init.buffer) answer.due = false;
    }
    if (at_end) {
      answer.code = kOutOfRange;
    } else if (next->arrival == init.poisoned) {
      held_.erase(next);
      answer.code = kDataLoss;
    } else {
      answer.values.push_back(Remove(next).parts[0]);
    }
    return answer;
  }

  Outcome LockOrUnlock() {
    if (action_.verb == kLock && state_.locked) return kWaits;
    state_.locked = action_.verb == kLock;
    return Answer{};
  }

  // Under its mutex, an increment never stores anything but one more than is there.
  Answer Count() {
    if (action_.verb == kInit) state_ = {.init = &op_};
    if (action_.verb == kInit) return {};
    if (state_.init == nullptr) return {kFailedPrecondition};
    return {.values = {action_.verb == kIncrement ? ++state_.counter : state_.counter}};
  }

  const Place& place_;
  State& state_;
  std::vector<Element>& held_;
  const Request& request_;
  const Op& op_;
  const Action& action_;
};

}  // namespace

std::optional<Answer> Apply(const Place& place, State& state, const Request& request) {
  return Model(place, state, request).Apply();
}

bool HoldsUp(const Place& place, const Op& earlier, const Op& later) {
  const Action& first = earlier.action;
  const Action& second = later.action;
  if (first.takes() && second.takes()) {
    if (first.verb == kTakeAny) return true;
    if (second.verb != kTakeAny) return first.key == second.key;
    return !later.values.empty() && first.key == later.values[0];
  }
  const auto adds = [&](const Action& action) {
    return action.puts() || (place.is_queue() && action.verb == kClose);
  };
  return (adds(first) && adds(second)) || (first.verb == kLock && second.verb == kLock);
}

int Demand(const Place& place, const Op& op) {
  const bool batched = op.action.verb == kTakeMany || op.action.verb == kTakeUpTo;
  return batched ? op.action.count + place.reserve : 0;
}

}  // namespace millstream::exploration
