/* A chain's last operator. It sorts what reaches it into lanes, and hands each to Java as frames.
 */
#ifndef OUTLET_H
#define OUTLET_H

#include "java.h"

typedef struct outlet outlet;

/* The numbers are those of Lanes.java. `*peer` is the NativeChain of whichever call is in progress.
 * NULL if memory has run out. Release it with free(). */
outlet *outlet_new(const java *peer, uint32_t lanes, uint32_t key_groups);

corepost_status outlet_end_chain(outlet *self, corepost_chain *chain);

/* Hands over the part-filled lanes. */
corepost_status outlet_flush(outlet *self);

#endif
