/* What the C and C++ tests ask of the operating system. */
#ifndef SYSTEM_H
#define SYSTEM_H

#include <corepost.h>

#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static inline bool is_readable(corepost_descriptor descriptor, int milliseconds) {
  return WaitForSingleObject(descriptor, (DWORD)milliseconds) == WAIT_OBJECT_0;
}

static inline bool is_pinned_to(int64_t core) {
  GROUP_AFFINITY cores;
  return GetThreadGroupAffinity(GetCurrentThread(), &cores) && cores.Group == core / 64 &&
         cores.Mask == 1ull << core % 64;
}

/* NULL if it fails. */
static inline void *map_unreadable(size_t size) {
  return VirtualAlloc(NULL, size, MEM_RESERVE, PAGE_NOACCESS);
}

static inline bool unmap(void *pages, size_t size) {
  return size && VirtualFree(pages, 0, MEM_RELEASE);
}

#else
#include <poll.h>
#include <sched.h>
#include <sys/mman.h>

static inline bool is_readable(corepost_descriptor descriptor, int milliseconds) {
  struct pollfd watched = {descriptor, POLLIN, 0};
  return poll(&watched, 1, milliseconds) == 1;
}

static inline bool is_pinned_to(int64_t core) {
  cpu_set_t cores;
  return !sched_getaffinity(0, sizeof cores, &cores) && CPU_COUNT(&cores) == 1 &&
         CPU_ISSET(core, &cores);
}

/* NULL if it fails. */
static inline void *map_unreadable(size_t size) {
  void *pages = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? NULL : pages;
}

static inline bool unmap(void *pages, size_t size) { return munmap(pages, size) == 0; }

#endif
#endif
