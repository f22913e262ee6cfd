/* Writing files and text for the user. */
#ifndef CLI_OUTPUT_H
#define CLI_OUTPUT_H

#include <graph/status.h>
#include <stdio.h>

/* Fails if anything written to the stream was lost. */
rvg_status flush_file(FILE *file);

/* Prints text that came from a user's file, without the bytes that would command a terminal. */
void print_plain(FILE *file, const char *text);

void print_note(FILE *file, const char *text, const char *more);

#endif
