/* The parts of a chain's snapshot, on their way to and from Flink's streams. */
#ifndef SNAPSHOT_H
#define SNAPSHOT_H

#include "java.h"

/* Reads one part from an InputStream, and adds it to `*whole`, which may be NULL. */
corepost_status snapshot_read_part(java stream, corepost_checkpoint **whole);

/* The same for a part that a subtask saved at another parallelism, outside Flink's key groups. Only
 * the items of split lists are added. `*moves` is whether it holds no other state. */
corepost_status snapshot_read_rescaled(java stream, corepost_checkpoint **whole, bool *moves);

#endif
