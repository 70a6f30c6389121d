/* Slows the clocks of a program that callgrind runs, about as much as callgrind slows the program.
 * A task reads fewer records at a time when they are slow, so its counts would depend on the machine. */
#define _GNU_SOURCE
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { SLOWDOWN = 64, BILLION = 1000000000 };

int clock_gettime(clockid_t clock, struct timespec *now) {
  if (syscall(SYS_clock_gettime, clock, now)) return -1;
  now->tv_nsec = (now->tv_sec % SLOWDOWN * BILLION + now->tv_nsec) / SLOWDOWN;
  now->tv_sec /= SLOWDOWN;
  return 0;
}
