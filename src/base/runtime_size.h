/* Marks that keep librvgraph_runtime small. In the full library they change nothing. */
#ifndef BASE_RUNTIME_SIZE_H
#define BASE_RUNTIME_SIZE_H

/* FOR_COMPILING(function) is for a table's entry that only the compiler calls; the runtime has null
 * there. AT_LOAD is for a function that runs once, in a file that is optimised for speed. */
#ifdef RUNTIME_ONLY
#define FOR_COMPILING(function) (0 ? (function) : 0)
#define AT_LOAD __attribute__((cold))
#else
#define FOR_COMPILING(function) (function)
#define AT_LOAD
#endif

#endif
