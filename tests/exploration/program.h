// A random program: a few resources, and clients that each run a list of steps on them.
#pragma once

#include <cstdint>
#include <random>
#include <string>
#include <vector>

namespace millstream::exploration {

// The same choices for a seed with every standard library.
class Dice {
 public:
  explicit Dice(uint64_t seed) : engine_(seed) {}

  int Below(size_t bound) { return static_cast<int>(engine_() % bound); }
  int Between(int least, int most) { return least + Below(most - least + 1); }
  bool Percent(int chance) { return Below(100) < chance; }

  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

 private:
  std::mt19937_64 engine_;
};

enum class Kind : uint8_t {
  kStagingArea,
  kMap,
  kOrderedMap,
  kFifoQueue,
  kPaddingQueue,
  kPriorityQueue,
  kShuffleQueue,
  kBarrier,
  kIterator,
  kShardedIterator,
  kMutex,
  kCounter,  // A variable that only the holder of the mutex before it changes.
};

// A resource. Zero means no limit.
struct Place {
  bool is_map() const { return kind == Kind::kMap || kind == Kind::kOrderedMap; }
  bool is_queue() const { return kind >= Kind::kFifoQueue && kind <= Kind::kShuffleQueue; }
  bool is_iterator() const { return kind == Kind::kIterator || kind == Kind::kShardedIterator; }

  Kind kind;
  int capacity = 0;
  int most_words = 0;  // A staging area's memory limit, in int64s.
  int reserve = 0;     // A shuffle queue's min_after_dequeue.
  int shards = 1;
};

enum class Verb : uint8_t {
  kTake,
  kTakeMany,
  kTakeUpTo,
  kTakeAny,
  kPeek,
  kSize,
  kIncompleteSize,
  kLock,
  kUnlock,
  kRead,
  kFail,
  kPut,  // It and those after it write.
  kPutMany,
  kClear,
  kClose,
  kCloseAndCancel,
  kInit,
  kIncrement,  // Stores one more than the read before it gave.
  kPutBack,    // These two are no nodes: the executor undoes a take, and the host resets.
  kReset,
};

// One node that acts on a resource.
struct Action {
  static constexpr int kNone = -1;
  static constexpr int kKeys = 3;

  bool takes() const { return verb <= Verb::kTakeAny; }
  bool puts() const { return verb == Verb::kPut || verb == Verb::kPutMany; }
  bool writes() const { return verb >= Verb::kPut; }
  std::string name() const;

  // Within a schedule, no value is put twice. `turn` counts the rounds of a loop.
  static constexpr int64_t kValuesPerTurn = 10;
  static constexpr int64_t kValuesPerPart = 5;
  int64_t Value(int turn, int row) const {
    return ((id + 1) * 100) + (turn * kValuesPerTurn) + row;
  }
  int64_t Key(int row) const { return (key + row) % kKeys; }

  Verb verb;
  int place = kNone;
  int key = 0;       // Or a priority, a peek index or a shard.
  int count = 1;     // Of a batch's rows, or of a dataset's elements.
  int part = kNone;  // Which of two components it puts, if not both.
  int words = 1;     // An element is its value, this many times.
  bool mistyped = false;
  bool times_out = false;
  bool patient = false;  // A barrier take's wait_for_incomplete.

  // The pipeline that initialises an iterator.
  int buffer = 0;
  int prefetch = 0;
  int map_calls = 0;     // If there is a map, whose function parks, how many calls run at once.
  int poisoned = kNone;  // The position of the element on which that function fails.

  int id = kNone;
  int step = kNone;
  int branch = kNone;
};

// Actions, by id, that run one after another.
struct Branch {
  std::vector<int> actions;
  int turns = 1;  // If more, they are the body of a loop.
};

using Step = std::vector<Branch>;  // They do not depend on each other.
using Script = std::vector<int>;   // The steps that one client runs.

struct Program {
  std::vector<Place> places;
  std::vector<Action> actions;
  std::vector<Step> steps;
  Script prologue;
  std::vector<Script> clients;
  Script epilogue;  // Takes out whatever is left.
};

Program GenerateProgram(Dice& dice);

// Each resource has a container to itself, under its own name.
std::string NameOfPlace(int place);

std::string ToString(const Action& action);
std::string ToString(const Program& program);

}  // namespace millstream::exploration
