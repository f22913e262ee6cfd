/* The known-answer test of the matrix instructions. */
#ifndef CPU_RV64_IME_KNOWN_ANSWER_H
#define CPU_RV64_IME_KNOWN_ANSWER_H

/* Runs each form on this thread, which must have RVV at IME_VLEN. Returns what went wrong, or null.
 * It borrows the process's handler of SIGILL, so only one thread may call it at a time. */
const char *ime_test(void);

#endif
