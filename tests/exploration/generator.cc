// Programs are small, with few keys and little room, so that their clients get in each other's way.
#include "millstream/tests/exploration/program.h"

namespace millstream::exploration {
namespace {

using enum Verb;

// More than any resource can hold.
constexpr int kTurnsToDrain = 1000;

struct Draft {
  std::vector<Action> actions;
  int turns = 1;
};

class Generator {
 public:
  explicit Generator(Dice& dice) : dice_(dice) {}

  Program Generate() && {
    const bool about_locks = dice_.Percent(20);
    for (int i = about_locks ? dice_.Between(2, 3) : dice_.Between(0, 3) / 3; i > 0; --i) {
      mutexes_.push_back(AddPlace({Kind::kMutex}));
      const int counter = AddPlace({Kind::kCounter});
      program_.prologue.push_back(AddStep({{{{kInit, counter}}}}));
    }
    for (int i = about_locks ? 1 : dice_.Pick({1, 1, 2, 2, 3}); i > 0; --i) AddStore();
    section_percent_ = mutexes_.empty() ? 0 : (about_locks ? 70 : 30);

    program_.clients.resize(dice_.Between(2, 5));
    for (Script& client : program_.clients) {
      client.resize(dice_.Between(1, 4));
      for (int& step : client) step = RandomStep();
    }
    // One more client only meddles, so that this can happen while all the others wait.
    Script meddler(dice_.Between(1, 3));
    for (int& step : meddler) step = AddStep({{{Disruption(AnyStore())}}});
    program_.clients.push_back(meddler);

    for (const int store : stores_) Drain(store);
    for (const int mutex : mutexes_) {
      program_.epilogue.push_back(
          AddStep({{{{kLock, mutex}, {kRead, mutex + 1}, {kUnlock, mutex}}}}));
    }
    return std::move(program_);
  }

 private:
  int AddPlace(const Place& place) {
    program_.places.push_back(place);
    return static_cast<int>(program_.places.size()) - 1;
  }

  int AddStep(const std::vector<Draft>& drafts) {
    const auto step = static_cast<int>(program_.steps.size());
    Step& branches = program_.steps.emplace_back();
    for (const Draft& draft : drafts) {
      Branch branch{.turns = draft.turns};
      for (Action action : draft.actions) {
        action.id = static_cast<int>(program_.actions.size());
        action.step = step;
        action.branch = static_cast<int>(branches.size());
        branch.actions.push_back(action.id);
        program_.actions.push_back(action);
      }
      branches.push_back(std::move(branch));
    }
    return step;
  }

  void AddStore() {
    Place place{static_cast<Kind>(dice_.Below(static_cast<size_t>(Kind::kMutex)))};
    if (dice_.Percent(15)) place.kind = Kind::kBarrier;  // It has the most rules.
    if (!place.is_iterator()) place.capacity = dice_.Pick({0, 1, 1, 2, 2, 3});
    if (place.kind <= Kind::kOrderedMap && dice_.Percent(30))
      place.most_words = dice_.Between(2, 5);
    if (place.kind == Kind::kShuffleQueue) {
      place.reserve = dice_.Below(place.capacity > 0 ? place.capacity : 3);
    }
    if (place.kind == Kind::kShardedIterator) place.shards = dice_.Between(2, 3);
    stores_.push_back(AddPlace(place));
    if (place.is_iterator()) program_.prologue.push_back(AddStep({{{Init(stores_.back())}}}));
  }

  int AnyStore() { return stores_[dice_.Below(stores_.size())]; }

  int RandomStep() {
    const bool only_takes =
        dice_.Percent(take_percent_);  // Such a step has to put back what it took.
    std::vector<Draft> drafts(only_takes ? dice_.Between(2, 3) : dice_.Pick({1, 1, 1, 2, 2, 3}));
    for (Draft& draft : drafts) {
      if (dice_.Percent(12)) draft.turns = dice_.Between(2, 3);
      for (int i = dice_.Pick({1, 1, 1, 2}); i > 0; --i) Append(draft, only_takes, /*depth=*/0);
    }
    return AddStep(drafts);
  }

  // Adds an action, or a critical section. Sections nest in any order, and so may deadlock.
  void Append(Draft& draft, bool only_takes, int depth) {
    if (depth < 3 && dice_.Percent(section_percent_ / (depth + 1))) {
      const int mutex = mutexes_[dice_.Below(mutexes_.size())];
      draft.actions.push_back({kLock, mutex});
      if (dice_.Percent(60)) Append(draft, only_takes, depth + 1);
      if (!only_takes) {
        draft.actions.push_back({kRead, mutex + 1});
        draft.actions.push_back({kIncrement, mutex + 1});
      }
      draft.actions.push_back({kUnlock, mutex});
    } else if (dice_.Percent(3)) {
      draft.actions.push_back({kFail});
    } else {
      draft.actions.push_back(Use(AnyStore(), only_takes, /*in_loop=*/draft.turns > 1));
    }
  }

  Action Use(int store, bool only_takes, bool in_loop) {
    const int roll = dice_.Below(100);
    if (!only_takes && roll < 4 && !in_loop) return Disruption(store);
    if (only_takes || roll < take_percent_ || program_.places[store].is_iterator())
      return Take(store);
    return roll < take_percent_ + 12 ? Look(store) : Put(store);
  }

  Action Put(int store) {
    const Place& place = program_.places[store];
    Action put{kPut, store};
    const bool is_barrier = place.kind == Kind::kBarrier;
    if (is_barrier || place.is_map() || place.kind == Kind::kPriorityQueue) {
      put.key = dice_.Below(Action::kKeys);
    }
    if (is_barrier || (place.is_map() && dice_.Percent(50))) put.part = dice_.Below(2);
    if (is_barrier || (place.is_queue() && dice_.Percent(35))) {
      put.verb = kPutMany;
      put.count = is_barrier ? dice_.Pick({1, 1, 1, 2, 2, 3}) : dice_.Between(1, 4);
    }
    if (place.most_words > 0 || place.kind == Kind::kPaddingQueue) put.words = dice_.Between(1, 3);
    put.times_out = place.is_queue() && dice_.Percent(10);
    return put;
  }

  Action Take(int store) {
    const Place& place = program_.places[store];
    Action take{kTake, store};
    if (place.is_iterator()) {
      take.key = dice_.Below(place.shards);
      return take;
    }
    const bool is_barrier = place.kind == Kind::kBarrier;
    if (place.is_map()) take.verb = dice_.Pick({kTake, kTakeAny});
    if (place.is_map() && take.verb == kTake) take.key = dice_.Below(Action::kKeys);
    if (is_barrier || (place.is_queue() && dice_.Percent(40))) {
      take.verb = dice_.Pick({kTakeMany, kTakeUpTo});
      take.count = dice_.Pick({1, 1, 2, 2, 3});
    }
    take.patient = is_barrier && dice_.Percent(30);
    take.times_out = (is_barrier || place.is_queue()) && dice_.Percent(10);
    take.mistyped = dice_.Percent(3);
    return take;
  }

  Action Look(int store) {
    const Place& place = program_.places[store];
    if (place.kind <= Kind::kOrderedMap && dice_.Percent(70)) {
      return {kPeek, store, dice_.Pick({0, 0, 1, 2})};
    }
    const bool has_parts = place.is_map() || place.kind == Kind::kBarrier;
    return {has_parts && dice_.Percent(50) ? kIncompleteSize : kSize, store};
  }

  Action Init(int store) {
    Action init{.verb = kInit, .place = store, .count = dice_.Between(1, 9)};
    if (program_.places[store].shards > 1) init.buffer = dice_.Between(0, 2);
    init.prefetch = dice_.Pick({0, 0, 1, 2});
    init.map_calls = dice_.Pick({0, 1, 1, 3});
    if (init.map_calls > 0 && dice_.Percent(30)) init.poisoned = dice_.Below(init.count);
    return init;
  }

  Action Disruption(int store) {
    const Place& place = program_.places[store];
    if (place.is_iterator()) return Init(store);
    return {dice_.Pick({kClose, place.kind <= Kind::kOrderedMap ? kClear : kCloseAndCancel}),
            store};
  }

  // Closes the resource, and takes from it until that fails.
  void Drain(int store) {
    const Place place = program_.places[store];
    Script& epilogue = program_.epilogue;
    const bool is_barrier = place.kind == Kind::kBarrier;
    if (is_barrier || place.is_map()) epilogue.push_back(AddStep({{{{kIncompleteSize, store}}}}));
    if (!place.is_iterator()) epilogue.push_back(AddStep({{{{kClose, store}}}}));
    const Verb verb = is_barrier ? kTakeUpTo : (place.is_map() ? kTakeAny : kTake);
    std::vector<Draft> loops(place.shards);
    for (int shard = 0; Draft & loop : loops) {
      loop = {{{verb, store, shard++}}, kTurnsToDrain};
    }
    epilogue.push_back(AddStep(loops));
  }

  Dice& dice_;
  Program program_;
  std::vector<int> stores_;  // Every resource that has elements.
  std::vector<int> mutexes_;
  int section_percent_ = 0;
  const int take_percent_ = dice_.Pick({10, 25, 45});
};

}  // namespace

Program GenerateProgram(Dice& dice) { return Generator(dice).Generate(); }

}  // namespace millstream::exploration
