#include "common/lock.h"

#include <pthread.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

void lock_shared(void)
{
    pthread_mutex_lock(&lock);
}

void unlock_shared(void)
{
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void lock_around_forks(void)
{
    pthread_atfork(lock_shared, unlock_shared, unlock_shared);
}
