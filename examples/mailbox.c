/* One thread owns a sum, and another sends it work. Neither takes a lock. */
#include <corepost.h>
#include <stdio.h>

static corepost_status add(corepost_context *context, void *sum, void *payload, size_t size) {
  (void)context, (void)size;
  *(long *)sum += *(int *)payload;
  return COREPOST_OK;
}

int main(void) {
  long sum = 0;
  corepost_mailbox *mailbox;
  corepost_sender *sender;
  corepost_task *task;

  if (corepost_mailbox_new(NULL, &sum, NULL, &mailbox) ||
      corepost_mailbox_sender(mailbox, COREPOST_NORMAL, &sender) ||
      corepost_mailbox_spawn(mailbox, NULL, NULL, &task))
    goto failed;

  for (int n = 1; n <= 100; n++)
    if (corepost_sender_post(sender, add, NULL, &n, sizeof n, COREPOST_FOREVER)) goto failed;

  corepost_task_stop(task); /* Every accepted mail still runs. */
  if (corepost_task_join(task, COREPOST_FOREVER)) goto failed;
  printf("sum = %ld\n", sum);
  corepost_sender_free(sender);
  corepost_task_free(task);
  return 0;

failed:
  fprintf(stderr, "mailbox: %s\n", corepost_last_error());
  return 1;
}
