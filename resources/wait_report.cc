#include "millstream/resources/wait_report.h"

#include "millstream/core/text.h"

namespace millstream {

std::string ToString(const WaitReport& report) {
  if (report.empty()) return "nothing is waiting";
  std::string text;
  for (const WaitReport::Entry& entry : report.entries) {
    text += Text("  ", entry.node, entry.node.empty() ? "" : ", in ", entry.step, ": is waiting ",
                 entry.reason, entry.count > 1 ? Text(" [", entry.count, " times]") : "", "\n");
  }
  if (report.left_out > 0) text += Text("  and ", report.left_out, " more\n");
  text.pop_back();
  return text;
}

}  // namespace millstream
