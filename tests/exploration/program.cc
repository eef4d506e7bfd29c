#include "millstream/tests/exploration/program.h"

#include <array>

#include "millstream/core/text.h"

namespace millstream::exploration {
namespace {

std::string Unless(int usual, std::string_view label, int value) {
  return value == usual ? "" : Text(" ", label, "=", value);
}

std::string Describe(const Place& place) {
  constexpr std::array kKinds = {"staging area",     "map",           "ordered map",
                                 "FIFO queue",       "padding queue", "priority queue",
                                 "shuffle queue",    "barrier",       "iterator",
                                 "sharded iterator", "mutex",         "counter"};
  return Text(kKinds[static_cast<size_t>(place.kind)], Unless(0, "capacity", place.capacity),
              Unless(0, "most_words", place.most_words), Unless(0, "reserve", place.reserve),
              Unless(1, "shards", place.shards));
}

std::string Describe(const Program& program, std::string_view title, const Script& script) {
  std::string text = Text(title, "\n");
  for (const int step : script) {
    text += Text("  step ", step, "\n");
    for (const Branch& branch : program.steps[step]) {
      text += branch.turns > 1 ? Text("    ", branch.turns, " times:") : "   ";
      for (const int id : branch.actions) text += Text(" ", program.actions[id], ";");
      text += "\n";
    }
  }
  return text;
}

}  // namespace

std::string Action::name() const { return Text("a", id); }

std::string NameOfPlace(int place) { return Text("r", place); }

std::string ToString(const Action& action) {
  constexpr std::array kVerbs = {"take",
                                 "take many",
                                 "take up to",
                                 "take any",
                                 "peek",
                                 "size",
                                 "incomplete size",
                                 "lock",
                                 "unlock",
                                 "read",
                                 "fail",
                                 "put",
                                 "put many",
                                 "clear",
                                 "close",
                                 "close and cancel",
                                 "init",
                                 "increment",
                                 "put back",
                                 "reset"};
  return Text(action.id == Action::kNone ? "" : action.name() + " ",
              kVerbs[static_cast<size_t>(action.verb)],
              action.place == Action::kNone ? "" : " " + NameOfPlace(action.place),
              Unless(0, "key", action.key), Unless(1, "count", action.count),
              Unless(Action::kNone, "part", action.part), Unless(1, "words", action.words),
              Unless(0, "buffer", action.buffer), Unless(0, "prefetch", action.prefetch),
              Unless(0, "map_calls", action.map_calls),
              Unless(Action::kNone, "poisoned", action.poisoned),
              action.mistyped ? " mistyped" : "", action.times_out ? " times_out" : "",
              action.patient ? " patient" : "");
}

std::string ToString(const Program& program) {
  std::string text;
  for (int place = 0; const Place& resource : program.places) {
    text += Text(NameOfPlace(place++), ": ", Describe(resource), "\n");
  }
  text += Describe(program, "prologue", program.prologue);
  for (const Script& client : program.clients) text += Describe(program, "client", client);
  return text + Describe(program, "epilogue", program.epilogue);
}

}  // namespace millstream::exploration
