#include "remote/network/registration.h"

#include <thread>

namespace wherry::remote {

void Registration::Session::count(int change) {
  if (!registration_)
    return;
  registration_->sessions_ += change;
  registration_->changed_.ring();
}

void Registration::maintain() {
  for (;;) {
    Deadline next = Clock::now() + std::chrono::seconds(1);
    try {
      registerAndReport();
    } catch (const Error& error) {
      announce(error.report() + "trying again every second");
    } catch (const std::exception& error) {
      announce(error.what());
    }
    std::this_thread::sleep_until(next);
  }
}

void Registration::registerAndReport() {
  std::string name = "tracker://" + terms_.tracker.text();
  Link link = dial(name, terms_.tracker, Service::Tracker, terms_.token);
  Connection& tracker = link.connection;
  Message offer(Kind::Register);
  offer.text(terms_.key).text(terms_.target).text(terms_.server.host).u32(terms_.server.port);
  tracker.call(offer.u32(sessions_));
  tracker.finish();
  announce(format("registered with {} under {}", name, quote(terms_.key)));
  // The kernel keeps the link of a stopped process alive, so only reports show that we still
  // answer.
  while (changed_.wait(link.socket, Clock::now() + std::chrono::seconds(kReportSeconds))) {
    tracker.call(Message(Kind::Sessions).u32(sessions_));
    tracker.finish();
  }
  tracker.receive(); // Throws with the cause, as a tracker says nothing unasked.
}

void Registration::announce(const std::string& state) {
  if (std::exchange(announced_, state) != state)
    logLine(state);
}

} // namespace wherry::remote
