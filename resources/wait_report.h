// Who waits for what. Deadline errors and the command line's deadlock message are made of this.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace millstream {

struct WaitReport {
  struct Entry {
    std::string step;      // 'a step to fetch "y"', or "the host" for a direct call.
    std::string node;      // 'node "take" (op Unstage, CPU:0)'. Empty for a direct call.
    std::string resource;  // 'staging area "frames"'
    std::string reason;    // 'to take from staging area "frames" (0 of 2 elements)'
    size_t count = 1;      // How many waits in a row are alike.
  };

  bool empty() const { return entries.empty() && left_out == 0; }

  std::vector<Entry> entries;  // Resource by resource, each line in the order of service.
  size_t left_out = 0;         // Waits beyond the number that was asked for.
};

// A line for each entry, or "nothing is waiting".
std::string ToString(const WaitReport& report);

}  // namespace millstream
