/* Moves on feeds. Every feed of values holds 8 bytes in each. */
#include "driver.h"

DISPOSAL(FEED, CALL(feed_free, handle))

static corepost_status on_values(corepost_context *context, void *state, void *user,
                                 const void *values, size_t count) {
  CHECK(count >= 1 && count <= COREPOST_MAX_FEED_SLICE);
  return callback(context, state, user);
}

static corepost_status on_records(corepost_context *context, void *state, void *user,
                                  const corepost_bytes *records, size_t count) {
  return on_values(context, state, user, records, count);
}

MOVE(open_feed, 3) {
  corepost_feed *feed;
  corepost_sender *sender = borrow(SENDER);
  void *user = lend();
  bool opened = ONE_IN(2) ? CALL(sender_feed, sender, ONE_IN(12) ? SIZE_MAX : 8, number(8),
                                 OR_NULL(on_values), user, release, OR_NULL(&feed))
                          : CALL(sender_byte_feed, sender, number(200), OR_NULL(on_records), user,
                                 release, OR_NULL(&feed));
  if (settle(user, opened)) keep(FEED, feed);
}

MOVE(push_to_feed, 8) {
  corepost_feed *feed = take(FEED);
  corepost_bytes records[] = {{zeroes, below(20)}, {OR_NULL(zeroes), below(300)}};
  size_t count = ONE_IN(12) ? SIZE_MAX : below(3), accepted = 0;
  corepost_feed_control(feed);
  switch (below(3)) {
    case 0:
      CALL(feed_push, feed, OR_NULL(zeroes), ONE_IN(4) ? below(300) : 8, timeout());
      break;
    case 1:
      CALL(feed_push_values, feed, OR_NULL(zeroes), count, timeout(), &accepted);
      break;
    default:
      CALL(feed_push_records, feed, OR_NULL(records), count, timeout(), &accepted);
  }
  CHECK(accepted <= count);
  keep(FEED, feed);
}

MOVE(fill_feed_in_place, 4) {
  corepost_feed *feed = take(FEED);
  size_t length = number(6);
  void *room;
  if (ONE_IN(4) || (CALL(feed_reserve, feed, length, timeout(), OR_NULL(&room)) && !ONE_IN(4))) {
    CALL(feed_commit, feed, number(4));
  }
  keep(FEED, feed);
}
