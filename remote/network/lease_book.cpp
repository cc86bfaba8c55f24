#include "remote/network/lease_book.h"

#include <algorithm>

namespace wherry::remote {
namespace {

bool isFree(const LeaseBook::Offer* offer) { return !offer->holder && offer->sessions == 0; }

} // namespace

void LeaseBook::offer(Offer& offer) {
  Offer* stale = nullptr;
  for (auto& [name, key] : keys_)
    for (Offer* other : key.offers)
      if (other->address == offer.address)
        stale = other;
  if (stale)
    withdraw(*stale);
  keys_[offer.key].offers.push_back(&offer);
  settle(offer.key);
}

void LeaseBook::setSessions(Offer& offer, uint32_t sessions) {
  offer.sessions = sessions;
  settle(offer.key);
}

void LeaseBook::withdraw(Offer& offer) {
  if (Claim* holder = std::exchange(offer.holder, nullptr)) {
    holder->held = nullptr;
    holder->revoked = true;
    holder->changed();
  }
  Key& key = keys_[offer.key];
  key.offers.remove(&offer);
  for (Claim* claim : key.waiting)
    claim->changed();
  settle(offer.key);
}

void LeaseBook::claim(Claim& claim) {
  keys_[claim.key].waiting.push_back(&claim);
  settle(claim.key);
}

void LeaseBook::release(Claim& claim) {
  if (Offer* held = std::exchange(claim.held, nullptr))
    held->holder = nullptr;
  keys_[claim.key].waiting.remove(&claim);
  settle(claim.key);
}

void LeaseBook::settle(const std::string& name) {
  Key& key = keys_[name];
  while (!key.waiting.empty()) {
    auto free = std::find_if(key.offers.begin(), key.offers.end(), isFree);
    if (free == key.offers.end())
      break;
    Claim* claim = key.waiting.front();
    key.waiting.pop_front();
    claim->held = *free;
    claim->held->holder = claim;
    key.offers.splice(key.offers.end(), key.offers, free);
    claim->changed();
  }
  if (key.offers.empty() && key.waiting.empty())
    keys_.erase(name);
}

bool LeaseBook::hasDevices(const std::string& key) const {
  auto found = keys_.find(key);
  return found != keys_.end() && !found->second.offers.empty();
}

std::vector<KeyStatus> LeaseBook::list() const {
  std::vector<KeyStatus> rows;
  for (const auto& [name, key] : keys_) {
    KeyStatus row = {.key = name, .waiting = static_cast<int>(key.waiting.size())};
    for (const Offer* offer : key.offers) {
      ++(isFree(offer) ? row.free : row.busy);
      if (!offer->target.empty() &&
          !std::count(row.targets.begin(), row.targets.end(), offer->target))
        row.targets.push_back(offer->target);
    }
    std::sort(row.targets.begin(), row.targets.end());
    rows.push_back(std::move(row));
  }
  return rows;
}

} // namespace wherry::remote
