/* Moves on metrics and watchdogs. */
#include <string.h>

#include "driver.h"

DISPOSAL(METRICS, CALL(metrics_free, handle))
DISPOSAL(WATCHDOG, CALL(watchdog_free, handle))

MOVE(read_metrics, 1) {
  corepost_metrics *metrics;
  if (ONE_IN(3)   ? CALL(control_metrics, any_control(), OR_NULL(&metrics))
      : ONE_IN(2) ? CALL(task_metrics, borrow(TASK), OR_NULL(&metrics))
                  : CALL(job_metrics, borrow(JOB), OR_NULL(&metrics))) {
    keep(METRICS, metrics);
  }
}

static void visit_metric(void *user, const corepost_metric *metric) {
  CHECK(!strncmp(metric->name, "corepost_", 9));
  for (size_t i = 0; i < metric->label_count; i++) CHECK(*metric->labels[i].name);
  if (ONE_IN(100)) misbehave(NULL);
}

MOVE(use_metrics, 1) {
  const corepost_metrics *metrics = borrow(METRICS);
  corepost_metrics *made;
  const char *text;
  size_t size;
  if (ONE_IN(2)) CALL(metrics_each, metrics, OR_NULL(visit_metric), NULL);
  if (ONE_IN(4)) CALL(metrics_prometheus, metrics, OR_NULL(&text), OR_NULL(&size));
  if (ONE_IN(2) ? CALL(metrics_with_label, metrics, name(), name(), OR_NULL(&made))
                : CALL(metrics_join, metrics, borrow(METRICS), OR_NULL(&made))) {
    CHECK(CALL(metrics_free, made));
  }
}

static corepost_status on_stall(void *user, const corepost_stall *stall) {
  touch(user);
  CHECK(strstr(stall->text, "task"));
  if (ONE_IN(4)) CALL(task_cancel, stall->task);
  return ONE_IN(4) ? UNKNOWN_STATUS : COREPOST_OK;
}

MOVE(start_watchdog, 1) {
  if (!ONE_IN(4) || !may_start_tasks()) return;
  corepost_watchdog *watchdog;
  void *user = lend();
  const uint64_t limit = ONE_IN(4) ? number(1000) : 1000000;
  if (settle(user,
             CALL(watchdog_start, limit, OR_NULL(on_stall), user, release, OR_NULL(&watchdog))))
    keep(WATCHDOG, watchdog);
}
