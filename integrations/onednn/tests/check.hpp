// Ends a test program with the condition that failed.
#ifndef TESTS_CHECK_HPP
#define TESTS_CHECK_HPP

#include <cstdio>
#include <cstdlib>

#define CHECK(condition) \
    ((condition) ? void() : (std::printf("line %d: %s\n", __LINE__, #condition), std::exit(1)))

#endif
