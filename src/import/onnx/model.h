/* An ONNX file after it is read: its names resolved, its nodes ordered, its weights decoded. */
#ifndef IMPORT_ONNX_MODEL_H
#define IMPORT_ONNX_MODEL_H

#include <onnx.pb-c.h>

#include "import/model.h"

enum { MAX_ATTRIBUTES = 64 }; /* of a node */

/* A name of the file. */
struct symbol {
    const char *name;
    size_t index;
    bool used, decides_shapes;
    bool is_data;   /* it follows from the values of a large input */
    bool is_folded; /* a parameter needs its values, by a way that passes no data */
    struct scheduled_node *producer;
    const Onnx__TensorProto *initializer;
    const Onnx__SparseTensorProto *sparse_initializer;
    const Onnx__ValueInfoProto *input; /* of the model */
    rvg_tensor_desc *desc;             /* of an input, or of a constant that is used */
    rvg_data *data;                    /* of such a constant */
    int emulated;                      /* likewise; as in a value */
};

/* The main graph, a branch or the body of a loop, with the functions that it calls inlined. */
struct scheduled_graph {
    const Onnx__GraphProto *proto;
    size_t input_count, output_count;
    struct symbol **inputs, **outputs;
    VEC(struct scheduled_node *) nodes; /* its own part of the model's */
};

struct scheduled_node {
    const Onnx__NodeProto *proto;
    const char *name;
    const struct onnx_operator *row;
    int64_t opset; /* of the model, or of the function that it is in; 0 if that names none */
    size_t input_count, read_count;    /* after its inputs, it reads the outputs of its subgraphs */
    struct symbol **inputs, **outputs; /* null where an optional one is left out */
    struct scheduled_graph *graph;     /* that it is in */
    struct scheduled_graph *subgraphs; /* the two branches of an If, or the body of a loop */
};

/* An input that has an initializer. It is a constant unless the caller asks for it as an input. */
struct default_input {
    const struct symbol *symbol;
    const Onnx__ValueInfoProto *declaration;
};

struct onnx_model {
    struct arena *arena;
    const char *path;
    struct data_source external;
    struct data_files data_files;
    const Onnx__ModelProto *proto;
    struct scheduled_graph graph;
    VEC(struct default_input) defaults;
    size_t symbol_count;
    struct symbol **symbols;
    /* Those of all graphs that an output depends on, each after what it reads. */
    size_t node_count;
    struct scheduled_node **nodes;
};

/* Whether an output of the node decides a shape. It holds after onnx_find_shape_inputs. */
bool onnx_decides_shapes(const struct scheduled_node *node);

/* The steps of opening a model, in order. */
rvg_status onnx_parse_file(struct onnx_model *model, struct file_bytes file);
rvg_status onnx_list_data_files(struct onnx_model *model);
rvg_status onnx_schedule(struct onnx_model *model);
rvg_status onnx_find_operators(struct onnx_model *model);
rvg_status onnx_decode_symbols(struct onnx_model *model);
void onnx_find_shape_inputs(struct onnx_model *model);

/* For a field that is newer than the installed onnx.proto. */
rvg_status onnx_parse_attribute(struct arena *arena, ProtobufCBinaryData bytes,
                                Onnx__AttributeProto **attribute);

/* The version of the default domain among these, or 0. */
int64_t onnx_default_opset(Onnx__OperatorSetIdProto *const *opsets, size_t count);

/* The whole of an array in the parsed model, as data that `arena` holds. A large one is not copied.
 */
rvg_status onnx_share_parsed(struct arena *arena, const void *field, size_t bytes, rvg_data **data);

/* Reads a tensor's bytes from the file that its external_data names. */
rvg_status onnx_read_external(const struct onnx_model *model, struct arena *arena,
                              const Onnx__TensorProto *tensor, size_t bytes, rvg_data **data);

/* `arena` holds the data. */
rvg_status onnx_decode_tensor(const struct onnx_model *model, struct arena *arena,
                              const Onnx__TensorProto *tensor, rvg_tensor_desc *desc,
                              rvg_data **data);

/* Likewise, but for an emulated type it gives int64 elements, or doubles in their place. */
rvg_status onnx_decode_emulated(const struct onnx_model *model, struct arena *arena,
                                const Onnx__TensorProto *tensor, rvg_tensor_desc *desc,
                                rvg_data **data);

rvg_status onnx_describe_input(const Onnx__ValueInfoProto *input, rvg_tensor_desc *desc);
const char *onnx_axis_name(const Onnx__ValueInfoProto *input, int axis); /* or null */
rvg_status onnx_dtype(int64_t code, rvg_dtype *dtype);
const char *onnx_type_name(int code); /* of a known one */
int onnx_emulated_bits(int64_t code); /* 0 unless the type is emulated */
bool onnx_is_integer(rvg_dtype dtype);
bool onnx_is_f8(rvg_dtype dtype);
bool onnx_is_default_domain(const char *domain);

#endif
