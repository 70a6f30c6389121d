/* Keeps a job's last checkpoint in a directory. Storing is the host's part, and this is a small
 * host. */
#ifndef CHECKPOINT_FILE_H
#define CHECKPOINT_FILE_H

#include <corepost.h>
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

typedef struct {
  const char *path;
  int descriptor;
} checkpoint_dir;

/* Makes the directory if need be, and keeps other runs out of it. */
static inline void open_checkpoint_dir(checkpoint_dir *dir) {
  if (mkdir(dir->path, 0777) != 0 && errno != EEXIST) err(1, "%s", dir->path);
  if ((dir->descriptor = open(dir->path, O_RDONLY | O_DIRECTORY)) < 0) err(1, "%s", dir->path);
  if (flock(dir->descriptor, LOCK_EX | LOCK_NB) == 0) return;
  warnx("waiting for another run to leave %s", dir->path);
  if (flock(dir->descriptor, LOCK_EX) != 0) err(1, "%s", dir->path);
}

static inline FILE *open_in(const checkpoint_dir *dir, const char *name, int flags,
                            const char *mode) {
  int descriptor = openat(dir->descriptor, name, flags, 0666);
  return descriptor < 0 ? NULL : fdopen(descriptor, mode);
}

/* The stored checkpoint, or NULL if there is none. */
static inline corepost_checkpoint *load_checkpoint(const checkpoint_dir *dir) {
  FILE *file = open_in(dir, "checkpoint", O_RDONLY, "rb");
  if (!file && errno == ENOENT) return NULL;
  struct stat info;
  char *bytes = file && fstat(fileno(file), &info) == 0 ? malloc(info.st_size + 1) : NULL;
  size_t size = bytes ? fread(bytes, 1, info.st_size, file) : 0;
  if (!bytes || ferror(file)) err(1, "%s/checkpoint", dir->path);

  corepost_checkpoint *checkpoint;
  if (corepost_checkpoint_from_bytes(bytes, size, &checkpoint) != COREPOST_OK)
    errx(1, "%s/checkpoint: %s", dir->path, corepost_last_error());
  free(bytes);
  fclose(file);
  return checkpoint;
}

/* Replaces the stored checkpoint, so that a crash at any moment leaves the old one or the new. */
static inline void store_checkpoint(const checkpoint_dir *dir,
                                    const corepost_checkpoint *checkpoint) {
  const void *bytes;
  size_t size;
  int in = dir->descriptor;
  FILE *file = open_in(dir, "next", O_WRONLY | O_CREAT | O_TRUNC, "wb");
  bool stored = file && corepost_checkpoint_bytes(checkpoint, &bytes, &size) == COREPOST_OK &&
                fwrite(bytes, 1, size, file) == size && fflush(file) == 0 &&
                fsync(fileno(file)) == 0 && fclose(file) == 0 &&
                renameat(in, "next", in, "checkpoint") == 0 && fsync(in) == 0;
  if (!stored) err(1, "cannot store a checkpoint in %s", dir->path);
}

#endif
