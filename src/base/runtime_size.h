/* Marks that keep librvgraph_runtime small. In the full library they change nothing. */
#ifndef BASE_RUNTIME_SIZE_H
#define BASE_RUNTIME_SIZE_H

/* FOR_COMPILING(value) is for a table's entry or a cost that only the compiler uses; the runtime
 * has 0 there. AT_LOAD is for a function that runs once, in a file that is optimised for speed.
 * OUT_OF_LINE is for a short function with many callers, which GCC thinks shorter than a call,
 * and for one whose caller has a frame of more than 2 KiB, which takes long code to address. */
#ifdef RUNTIME_ONLY
#define IN_RUNTIME 1
#define AT_LOAD __attribute__((cold))
#define OUT_OF_LINE __attribute__((noinline))
#else
#define IN_RUNTIME 0
#define AT_LOAD
#define OUT_OF_LINE
#endif
#define FOR_COMPILING(value) (IN_RUNTIME ? 0 : (value))

#endif
