/* Moves that post. Each accepted mail counts as lent until its release. */
#include <string.h>

#include "driver.h"

/* It has a sender of its own, which must outlive it. */
typedef struct {
  corepost_sender *sender;
  corepost_reservation reservation;
} claim;

/* Most replies are this long. */
typedef struct {
  char bytes[24];
} answer;

static bool drop_claim(claim *claim) {
  CALL(reservation_abandon, claim ? &claim->reservation : NULL);
  if (claim) CHECK(CALL(sender_free, claim->sender));
  free(claim);
  return true;
}

DISPOSAL(SENDER, CALL(sender_free, handle))
DISPOSAL(PROMISE, CALL(promise_free, handle))
DISPOSAL(REPLY, CALL(reply_free, handle))
DISPOSAL(RESERVATION, drop_claim(handle))

static corepost_status mail(corepost_context *context, void *state, void *payload, size_t size) {
  corepost_status status = misbehave(context);
  memset(payload, 1, size);
  return status;
}

static void release_mail(void *payload, size_t size) {
  mail(NULL, NULL, payload, size);
  lent--;
}

MOVE(post, 24) {
  lent += CALL(sender_post, borrow(SENDER), OR_NULL(mail), release_mail, OR_NULL(zeroes),
               byte_count(), timeout());
}

MOVE(post_batch, 5) {
  size_t size = byte_count(), count = below(6), accepted = 0;
  if (size == COREPOST_MAX_MAIL_SIZE) count = 1;
  if (size > 1 && ONE_IN(12)) count = SIZE_MAX;
  CALL(sender_post_batch, borrow(SENDER), OR_NULL(mail), release_mail, OR_NULL(zeroes), size, count,
       timeout(), &accepted);
  CHECK(accepted <= count);
  lent += accepted;
}

MOVE(derive_sender, 3) {
  corepost_sender *sender = borrow(SENDER), *other;
  corepost_sender_class(sender);
  corepost_sender_floor(sender);
  if (ONE_IN(2) ? CALL(sender_with_class, sender, number(3), OR_NULL(&other))
                : CALL(sender_with_floor, sender, number(3), OR_NULL(&other))) {
    keep(SENDER, other);
  }
}

MOVE(reserve, 4) {
  claim *claim = calloc(1, sizeof *claim);
  if (CALL(sender_clone, borrow(SENDER), OR_NULL(&claim->sender)) &&
      CALL(sender_reserve, claim->sender, byte_count(), timeout(), OR_NULL(&claim->reservation))) {
    memset(claim->reservation.payload, 1, claim->reservation.size);
    keep(RESERVATION, claim);
  } else {
    drop_claim(claim);
  }
}

/* The reservation is kept, so that it may be committed or abandoned again. */
MOVE(commit, 3) {
  claim *claim = take(RESERVATION);
  lent += CALL(reservation_commit, claim ? &claim->reservation : NULL, OR_NULL(mail), release_mail);
  keep(RESERVATION, claim);
}

MOVE(call, 3) {
  answer answer = {{0}};
  size_t size = ONE_IN(12) ? SIZE_MAX : sizeof answer;
  CALL(sender_call, borrow(SENDER), OR_NULL(mail), OR_NULL(&answer), size, 4 * timeout());
}

static corepost_status fill(void *user, void *payload) {
  corepost_status status = misbehave(NULL);
  lent += status == COREPOST_OK;
  return status;
}

static corepost_status collect(void *user, void *payload) { return misbehave(NULL); }

MOVE(call_in_place, 2) {
  CALL(sender_call_in_place, borrow(SENDER), OR_NULL(mail), release_mail,
       ONE_IN(12) ? SIZE_MAX : sizeof(answer), OR_NULL(fill), OR_NULL(collect), NULL,
       4 * timeout());
}

MOVE(ask, 4) {
  corepost_reply *reply;
  size_t size = ONE_IN(8) ? byte_count() : sizeof(answer);
  if (CALL(sender_ask, borrow(SENDER), OR_NULL(mail), release_mail, OR_NULL(zeroes), size,
           timeout(), OR_NULL(&reply))) {
    lent++;
    keep(REPLY, reply);
  }
}

MOVE(wait_for_reply, 4) {
  corepost_reply *reply = take(REPLY);
  answer answer;
  corepost_reply_is_ready(reply);
  lent -= CALL(reply_wait, reply, timeout(), OR_NULL(&answer), struct_size(sizeof answer));
  keep(REPLY, reply);
}

MOVE(look_at_reply, 2) {
  corepost_reply *reply = take(REPLY);
  const void *data;
  size_t size;
  CALL(reply_bytes, reply, timeout(), OR_NULL(&data), OR_NULL(&size));
  keep(REPLY, reply);
}

MOVE(promise, 3) {
  corepost_promise *promise;
  corepost_reply *reply;
  if (CALL(sender_promise, borrow(SENDER), OR_NULL(&promise), OR_NULL(&reply))) {
    keep(PROMISE, promise);
    keep(REPLY, reply);
  }
}

MOVE(answer_promise, 3) {
  corepost_promise *promise = take(PROMISE);
  size_t size = ONE_IN(2) ? byte_count() : sizeof(answer);
  if (ONE_IN(4)) {
    if (!CALL(promise_fail, promise, name())) keep(PROMISE, promise);
  } else if (CALL(promise_answer, promise, OR_NULL(zeroes), size, release_mail)) {
    lent++;
  } else {
    keep(PROMISE, promise);
  }
}
