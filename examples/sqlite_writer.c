/*
 * Group commit: one task owns a SQLite database, and four threads write to it.
 *
 *     sqlite_writer DB ROWS
 *
 * Each row's mail keeps its promise, and the hook at the end of the batch commits and then answers
 * them all. Urgent reads pass the waiting rows.
 */
#include <corepost.h>
#include <errno.h>
#include <pthread.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>

enum { WRITERS = 4, WINDOW = 128 /* The rows that each writer may have unacknowledged. */ };

typedef struct {
  sqlite3 *writing, *reading; /* The second sees only what has been committed. */
  sqlite3_stmt *insert, *newest;
  corepost_promise *uncommitted[WRITERS * WINDOW];
  long waiting, rows, commits;
} database;

typedef struct {
  corepost_promise *acknowledgement;
  long writer, number;
} row;

static corepost_status run_sql(sqlite3 *connection, const char *sql) {
  return sqlite3_exec(connection, sql, NULL, NULL, NULL) ? corepost_fail(sqlite3_errmsg(connection))
                                                         : COREPOST_OK;
}

static corepost_status insert(corepost_context *context, void *state, void *payload, size_t size) {
  (void)context, (void)size;
  database *db = state;
  row *it = payload;
  if (db->waiting == 0 && run_sql(db->writing, "BEGIN")) return COREPOST_FAILED;
  sqlite3_bind_int64(db->insert, 1, it->writer);
  sqlite3_bind_int64(db->insert, 2, it->number);
  sqlite3_step(db->insert);
  if (sqlite3_reset(db->insert)) return corepost_fail(sqlite3_errmsg(db->writing));
  db->uncommitted[db->waiting++] = it->acknowledgement;
  it->acknowledgement = NULL;
  return COREPOST_OK;
}

/* A row that was never inserted still has its promise, and freeing that answers CLOSED. */
static void release_row(void *payload, size_t size) {
  (void)size;
  corepost_promise_free(((row *)payload)->acknowledgement);
}

static corepost_status commit(corepost_context *context, void *state, void *user) {
  (void)context, (void)user;
  database *db = state;
  if (db->waiting == 0) return COREPOST_OK;
  corepost_status status = run_sql(db->writing, "COMMIT");
  db->commits++;
  while (status == COREPOST_OK && db->waiting > 0) {
    status = corepost_promise_answer(db->uncommitted[db->waiting - 1], NULL, 0, NULL);
    if (status == COREPOST_OK) db->waiting--, db->rows++;
  }
  return status;
}

static corepost_status read_newest(corepost_context *context, void *state, void *payload,
                                   size_t size) {
  (void)context, (void)size;
  database *db = state;
  if (sqlite3_step(db->newest) == SQLITE_ROW)
    *(long *)payload = sqlite3_column_int64(db->newest, 0);
  return sqlite3_reset(db->newest) ? corepost_fail(sqlite3_errmsg(db->reading)) : COREPOST_OK;
}

static corepost_status open_database(database *db, const char *path) {
  if (sqlite3_open(path, &db->writing) ||
      run_sql(db->writing,
              "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
              "CREATE TABLE IF NOT EXISTS events (writer INTEGER, number INTEGER)") ||
      sqlite3_prepare_v2(db->writing, "INSERT INTO events VALUES (?, ?)", -1, &db->insert, NULL))
    return corepost_fail(sqlite3_errmsg(db->writing));
  if (sqlite3_open(path, &db->reading) ||
      sqlite3_prepare_v2(db->reading, "SELECT max(rowid) FROM events", -1, &db->newest, NULL))
    return corepost_fail(sqlite3_errmsg(db->reading));
  return COREPOST_OK;
}

/* Runs when the task ends. After a failure, that rolls back the rows which have no answer. */
static void close_database(void *state) {
  database *db = state;
  sqlite3_finalize(db->insert), sqlite3_finalize(db->newest);
  sqlite3_close(db->reading), sqlite3_close(db->writing);
  while (db->waiting > 0) corepost_promise_free(db->uncommitted[--db->waiting]);
}

static corepost_sender *normal, *urgent;
static long rows;
static _Atomic int writers_at_work = WRITERS;

static void *write_rows(void *argument) {
  const long writer = (long)argument, count = rows / WRITERS + (writer < rows % WRITERS);
  corepost_reply *replies[WINDOW] = {0};
  corepost_status status = COREPOST_OK;
  for (long sent = 0; sent < count + WINDOW && status == COREPOST_OK; sent++) {
    corepost_reply **reply = &replies[sent % WINDOW];
    if (*reply)
      status = corepost_reply_wait(*reply, COREPOST_FOREVER, NULL, 0); /* It is durable. */
    corepost_reply_free(*reply), *reply = NULL;
    if (status || sent >= count) continue;
    row it = {NULL, writer, sent * WRITERS + writer};
    if ((status = corepost_sender_promise(normal, &it.acknowledgement, reply)) ||
        (status =
             corepost_sender_post(normal, insert, release_row, &it, sizeof it, COREPOST_FOREVER)))
      release_row(&it, sizeof it);
  }
  for (int i = 0; i < WINDOW; i++) corepost_reply_free(replies[i]);
  writers_at_work--;
  return NULL;
}

static int fail(const char *why) { return fprintf(stderr, "sqlite_writer: %s\n", why), 1; }

int main(int argc, char **argv) {
  char *end = NULL;
  if (argc == 3) errno = 0, rows = strtol(argv[2], &end, 10);
  if (argc != 3 || errno || end == argv[2] || *end || rows < 0)
    return fail("usage: sqlite_writer DB ROWS, where ROWS is a whole number"), 2;

  static database db;
  corepost_mailbox *mailbox;
  corepost_task *task;
  if (open_database(&db, argv[1]) || corepost_mailbox_new(NULL, &db, close_database, &mailbox) ||
      corepost_context_on_batch_end(corepost_mailbox_context(mailbox), commit, NULL, NULL) ||
      corepost_mailbox_sender(mailbox, COREPOST_NORMAL, &normal) ||
      corepost_mailbox_sender(mailbox, COREPOST_URGENT, &urgent) ||
      corepost_mailbox_spawn(mailbox, NULL, NULL, &task))
    return fail(corepost_last_error());

  pthread_t writers[WRITERS];
  for (long i = 0; i < WRITERS; i++)
    if (pthread_create(&writers[i], NULL, write_rows, (void *)i)) return fail("no thread");

  long reads = 0, newest;
  do {
    reads += !corepost_sender_call(urgent, read_newest, &newest, sizeof newest, COREPOST_FOREVER);
    nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
  } while (writers_at_work > 0);
  for (int i = 0; i < WRITERS; i++) pthread_join(writers[i], NULL);

  corepost_task_stop(task);
  if (corepost_task_join(task, COREPOST_FOREVER)) return fail(corepost_last_error());
  corepost_sender_free(normal), corepost_sender_free(urgent), corepost_task_free(task);
  printf("%ld urgent reads\n%ld rows in %ld commits\n", reads, db.rows, db.commits);
  return db.rows == rows ? 0 : fail("some rows were not written");
}
