/* The library's side of constant data. */
#ifndef BASE_DATA_H
#define BASE_DATA_H

#include <graph/memory.h>
#include <stdbool.h>

#include "base/hash.h"

/* The digest of the bytes, computed once. An rvg_data is a `struct shared`. */
rvg_digest data_digest(rvg_data *data);

/* Whether the bytes last as long as the references to them do. */
bool data_is_lasting(const rvg_data *data);

#endif
