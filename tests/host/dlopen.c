/* A host that loads the library, uses it, and unloads it with a task and thread-local state still
   alive. The argument is the library's path. */
#include <corepost.h>
#include <dlfcn.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "dlopen.c:%d: %s\n", __LINE__, #condition), exit(1)))
#define FIND(name) (__extension__(__typeof__(name) *) dlsym(library, #name))

static void *library;
static sem_t used, unloaded, released;

static corepost_status outlive_the_unload(const corepost_task *task, void *user,
                                          const void *argument, size_t size) {
  (void)task, (void)user, (void)argument, (void)size;
  sem_wait(&unloaded);
  return COREPOST_OK;
}

static void release(void *user) { sem_post(user); }

/* A message is thread-local, and the library frees it as the thread ends. */
static void *end_after_the_unload(void *user) {
  FIND(corepost_fail)("a message");
  sem_post(&used);
  sem_wait(&unloaded);
  return user;
}

int main(int argc, char **argv) {
  REQUIRE(argc == 2);
  REQUIRE(!sem_init(&used, 0, 0) && !sem_init(&unloaded, 0, 0) && !sem_init(&released, 0, 0));
  for (int round = 0; round < 20; round++) {
    REQUIRE((library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL)));
    REQUIRE(dlerror() == NULL);

    corepost_task *task;
    REQUIRE(!FIND(corepost_task_spawn)(NULL, NULL, outlive_the_unload, &released, release, &task));
    REQUIRE(!FIND(corepost_task_free)(task));
    pthread_t thread;
    REQUIRE(!pthread_create(&thread, NULL, end_after_the_unload, NULL));
    sem_wait(&used);

    REQUIRE(!dlclose(library));
    sem_post(&unloaded);
    sem_post(&unloaded);
    REQUIRE(!pthread_join(thread, NULL));
    sem_wait(&released);
  }
  return 0;
}
