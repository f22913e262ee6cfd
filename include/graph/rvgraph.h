/* rvgraph: a graph compiler backend for RISC-V Vector CPUs. This header is the whole API. */
#ifndef GRAPH_RVGRAPH_H
#define GRAPH_RVGRAPH_H

#include "archive.h"
#include "context.h"
#include "dims.h"
#include "explain.h"
#include "file.h"
#include "graph.h"
#include "literals.h"
#include "memory.h"
#include "model.h"
#include "partition.h"
#include "patterns.h"
#include "primitive.h"
#include "program.h"
#include "status.h"
#include "tensor.h"

#endif
