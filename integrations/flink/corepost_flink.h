/* What a shared library defines so that CorepostOperator can run it inside Apache Flink. */
#ifndef COREPOST_FLINK_H
#define COREPOST_FLINK_H

#include <corepost.h>

#ifdef __cplusplus
extern "C" {
#endif

/**
 * Appends the library's operators to an empty chain. It is called each time a subtask starts, and
 * for several subtasks at once. `argument` is the operator's text, as UTF-8. Both are borrowed.
 * Any status but COREPOST_OK fails the Flink task.
 */
__attribute__((visibility("default"))) corepost_status corepost_flink_build(corepost_chain *chain,
                                                                            const char *argument);

/**
 * A library may define this instead, and make the chain itself with corepost_chain_from_input(): to
 * set its mailbox's options, or in C++. Flink takes over any chain left in `*chain`, also after a
 * failure.
 */
__attribute__((visibility("default"))) corepost_status corepost_flink_create(corepost_chain **chain,
                                                                             const char *argument);

#ifdef __cplusplus
}
#endif

#endif
