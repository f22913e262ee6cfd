/* One lock for all that threads share, so that `fork` can wait for it: a child must not inherit a
 * lock that a thread of its parent held. It is held for moments, and never while compiling, running
 * or destroying a program. */
#ifndef INTEGRATIONS_LOCK_H
#define INTEGRATIONS_LOCK_H

void lock_shared(void);
void unlock_shared(void);

#endif
