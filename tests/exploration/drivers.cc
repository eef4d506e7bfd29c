#include "millstream/tests/exploration/drivers.h"

#include <thread>

#include "millstream/core/blocking.h"

namespace millstream::exploration {
namespace {

using namespace std::chrono_literals;

constexpr int kNoStep = -1;

// Far more than any program needs.
constexpr int kMostTurns = 100'000;
constexpr std::chrono::seconds kPatience{60};

// Cancels a step, resets a resource or closes the session.
void Disturb(Trial& trial, std::span<const int> running, const Weather& weather, Dice& dice) {
  const int roll = dice.Below(100);
  if (roll < 20 && weather.may_close_session) {
    trial.CloseSession();
  } else if (roll < 35) {
    const int place = dice.Below(trial.program().places.size());
    if (trial.program().places[place].kind != Kind::kCounter) trial.Reset(place);
  } else if (!running.empty()) {
    trial.Cancel(running[dice.Below(running.size())]);
  }
}

struct SeededClient {
  std::span<const int> steps_left;
  int running = kNoStep;
  bool has_deadline = false;
};

// Deadlines fall long before or after the ops' timeouts, so that the clock's speed decides nothing.
void StartNextStep(Trial& trial, SeededClient& client, const Weather& weather, Dice& dice) {
  static const Deadline origin = Clock::now() + 24h;
  const int step = client.steps_left.front();
  client.steps_left = client.steps_left.subspan(1);
  if (dice.Percent(weather.skipped_steps)) return;
  client.running = step;
  client.has_deadline = dice.Percent(weather.deadlines);
  const Deadline deadline = dice.Percent(50) ? Clock::now() + 1h : origin - 1s * dice.Below(100);
  trial.Start(step, client.has_deadline ? deadline : kNever,
              [&client] { client.running = kNoStep; });
}

// The atomics are relaxed for the same reason as the journal's.
struct ThreadedClient {
  static constexpr int kFinished = -2;
  static constexpr int kHasDeadline = 1 << 20;

  void Work(Trial& trial, const Script& script, const Weather& weather, Dice dice) {
    for (const int step : script) {
      if (dice.Percent(weather.skipped_steps)) continue;
      if (dice.Percent(30)) std::this_thread::sleep_for(1us * dice.Below(50));
      const bool has_deadline = dice.Percent(weather.deadlines);
      const Deadline deadline = has_deadline ? Clock::now() + 1us * dice.Below(300) : kNever;
      doing.store(step + (has_deadline ? kHasDeadline : 0), std::memory_order_relaxed);
      if (trial.has_pool() && dice.Percent(50)) {
        Doorbell ended;
        trial.Start(step, deadline, [&ended] { ended.Ring(); });
        ended.Sleep();
      } else {
        trial.Run(step, deadline);
      }
    }
    doing.store(kFinished, std::memory_order_relaxed);
  }

  std::atomic<int> doing = kNoStep;
  std::jthread thread;
};

std::vector<int> SeeWhatTheyDo(std::span<const ThreadedClient> clients) {
  std::vector<int> doings;
  for (const ThreadedClient& client : clients) {
    const int doing = client.doing.load(std::memory_order_relaxed);
    if (doing != ThreadedClient::kFinished) doings.push_back(doing);
  }
  return doings;
}

}  // namespace

std::string DriveSeeded(Trial& trial, std::span<const Script> scripts, const Weather& weather,
                        Dice& dice) {
  Session& session = trial.session();
  std::vector<SeededClient> clients;
  for (const Script& script : scripts) clients.push_back({script});
  const int eagerness = dice.Pick({2, 10, 30, 90});  // To start a step while others still run.
  std::vector<int> running;
  std::vector<SeededClient*> idle_clients;
  std::string complaint;
  for (int turn = 0; turn < kMostTurns; ++turn) {
    const bool idle = !session.Advance();
    trial.NotePause(idle);
    running.clear();
    idle_clients.clear();
    bool any_deadline = false;
    for (SeededClient& client : clients) {
      if (client.running != kNoStep) running.push_back(client.running);
      if (client.running == kNoStep && !client.steps_left.empty()) idle_clients.push_back(&client);
      any_deadline = any_deadline || (client.running != kNoStep && client.has_deadline);
    }
    if (dice.Percent(weather.disturbances)) {
      if (dice.Percent(30)) {
        session.ExpireNextDeadline();
      } else {
        Disturb(trial, running, weather, dice);
      }
    } else if (!idle_clients.empty() && (idle || dice.Percent(eagerness))) {
      StartNextStep(trial, *idle_clients[dice.Below(idle_clients.size())], weather, dice);
    } else if (idle && running.empty()) {
      return complaint;
    } else if (idle && !session.ExpireNextDeadline()) {
      if (any_deadline) complaint = "a step outlasted its deadline";
      trial.Cancel(running[dice.Below(running.size())]);
    }
    trial.NotePause(/*idle=*/false);
  }
  return "the steps never end";
}

std::string DriveOnThreads(Trial& trial, std::span<const Script> scripts, const Weather& weather,
                           Dice& dice) {
  std::vector<ThreadedClient> clients(scripts.size());
  for (size_t i = 0; i < scripts.size(); ++i) {
    clients[i].thread =
        std::jthread(&ThreadedClient::Work, &clients[i], std::ref(trial), std::cref(scripts[i]),
                     std::cref(weather), Dice(dice.Below(INT_MAX)));
  }
  const Deadline too_late = Clock::now() + kPatience;
  const auto is_untimed_step = [](int doing) {
    return doing >= 0 && doing < ThreadedClient::kHasDeadline;
  };
  int disturbances_left = weather.disturbances;
  for (std::vector<int> doings; !(doings = SeeWhatTheyDo(clients)).empty();
       std::this_thread::sleep_for(10us)) {
    if (Clock::now() > too_late) {
      std::fprintf(stderr, "the steps never end:\n%s", ToString(trial.program()).c_str());
      std::abort();  // Their threads cannot be joined.
    }
    if (std::ranges::all_of(doings, is_untimed_step) &&
        trial.session().CountStalledSteps() == std::ssize(doings) &&
        doings == SeeWhatTheyDo(clients)) {
      trial.NotePause(/*idle=*/true);
      trial.Cancel(doings[dice.Below(doings.size())]);
    } else if (disturbances_left > 0 && dice.Percent(30)) {
      --disturbances_left;
      std::erase_if(doings, std::not_fn(is_untimed_step));
      Disturb(trial, doings, weather, dice);
    }
  }
  return "";
}

}  // namespace millstream::exploration
