/* Text in arrays of a fixed size. */
#ifndef DOCTOR_APPEND_H
#define DOCTOR_APPEND_H

#include <stdio.h>
#include <string.h>

/* As printf, onto the end of the array's string. What does not fit is cut off. */
#define APPEND(array, ...) \
    snprintf((array) + strlen(array), sizeof(array) - strlen(array), __VA_ARGS__)

#endif
