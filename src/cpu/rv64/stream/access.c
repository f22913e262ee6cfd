/* Selects the ops of loads and stores. */
#include "base/dtype.h"
#include "base/util.h"
#include "cpu/rv64/stream/builder.h"

static op_id build_position(struct code_builder *b, int port, int64_t offset)
{
    return build_op(b, (struct machine_op){.bank = BANK_X,
                                           .bytes = WORD,
                                           .form = FORM_POSITION,
                                           .port = port,
                                           .variation = port_variation(&b->code->ports[port]),
                                           .immediate = offset});
}

static op_id build_stride(struct code_builder *b, int port)
{
    return build_op(
        b, (struct machine_op){.bank = BANK_X, .bytes = WORD, .form = FORM_STRIDE, .port = port});
}

static op_id build_index(struct code_builder *b, int port, int64_t offset)
{
    const struct port *described = &b->code->ports[port];
    op_id first = build_position(b, port, offset);

    if (described->columns == COLUMNS_BROADCAST)
        return first;

    op_id distances = build_vector(b, RV_VID_V, WORD, 0, 0);

    if (described->columns == COLUMNS_STRIDED)
        distances = build_binary(b, EXPR_MUL, TYPE_S32, distances, build_stride(b, port));
    return build_binary(b, EXPR_ADD, TYPE_S32, distances, first);
}

static op_id load_elements(struct code_builder *b, enum expr_type type, int port, int64_t offset)
{
    static const int scalar_loads[] = {[1] = RV_LBU, [2] = RV_LHU, [4] = RV_LW, [8] = RV_LD};
    const struct port *described = &b->code->ports[port];
    int vector_load = described->columns == COLUMNS_STRIDED ? RV_VLSE8_V : RV_VLE8_V;
    int bytes = dtype_bytes(described->dtype);
    struct machine_op op = {
        rv_sized(vector_load, bytes), .bank = BANK_VECTOR, .bytes = bytes,
        .form = FORM_ACCESS,          .port = port,        .variation = port_variation(described),
        .immediate = offset};

    if (described->columns != COLUMNS_BROADCAST)
        return build_op(b, op);
    op.bytes = type == TYPE_F16 ? HALF : max_of(bytes, WORD);
    op.bank = described->dtype == RVG_F32 || type == TYPE_F16 ? BANK_F : BANK_X;
    op.opcode = described->dtype == RVG_S8 ? RV_LB : scalar_loads[bytes];
    if (op.bank == BANK_F)
        op.opcode = type == TYPE_F16 ? RV_FLH : RV_FLW;
    return build_op(b, op);
}

static op_id load_elements_at(struct code_builder *b, int port, op_id offsets)
{
    const struct port *described = &b->code->ports[port];
    int bytes = dtype_bytes(described->dtype);
    op_id position = build_position(b, port, 0);
    struct machine_op op = {rv_sized(RV_VLE8_V, bytes), .bank = BANK_VECTOR, .bytes = bytes,
                            .form = FORM_ACCESS, .port = port};

    if (described->columns == COLUMNS_BROADCAST) {
        op.opcode = rv_sized(RV_VLUXEI8_V, op_at(b, offsets)->bytes);
        op.sew = bytes;
        op.inputs[0] = position;
        op.inputs[1] = build_splat(b, offsets);
        return build_op(b, op);
    }
    op.inputs[0] = build_binary(b, EXPR_ADD, TYPE_S64, position, offsets);
    if (described->columns == COLUMNS_STRIDED) {
        op.opcode = rv_sized(RV_VLSE8_V, bytes);
        op.inputs[1] = build_stride(b, port);
    }
    return build_op(b, op);
}

static op_id widen_f16(struct code_builder *b, op_id halves)
{
    if (op_is_scalar(op_at(b, halves)))
        halves = build_vector(b, RV_VMV_V_X, 2, halves, 0);
    return build_op(b, (struct machine_op){RV_VFWCVT_F_F_V, {halves}, BANK_VECTOR, WORD, 2});
}

static int extension_of(rvg_dtype byte)
{
    return byte == RVG_S8 ? RV_VSEXT_VF4 : RV_VZEXT_VF4;
}

static op_id widened(struct code_builder *b, enum expr_type type, int port, op_id elements)
{
    rvg_dtype dtype = b->code->ports[port].dtype;
    int bytes = op_at(b, elements)->bytes;

    if (type == TYPE_MASK)
        return build_binary(b, EXPR_NOT_EQUAL, TYPE_S32, elements, build_constant(b, TYPE_S32, 0));
    if (type == TYPE_F32 && dtype == RVG_F16)
        return widen_f16(b, elements);
    if (bytes == 2 && type != TYPE_F16)
        return build_vector(b, RV_VZEXT_VF2, WORD, elements, 0);
    if (bytes == 1)
        return build_vector(b, extension_of(dtype), WORD, elements, 0);
    return elements;
}

op_id build_load(struct code_builder *b, enum expr_type type, int port, int64_t offset)
{
    if (b->code->ports[port].is_index)
        return build_index(b, port, offset);
    return widened(b, type, port, load_elements(b, type, port, offset));
}

op_id build_load_at(struct code_builder *b, enum expr_type type, int port, op_id offsets)
{
    return widened(b, type, port, load_elements_at(b, port, offsets));
}

/* A widening subtraction and a widening conversion take half as long as an extension, a conversion
 * and a subtraction. */
op_id build_float_of_byte(struct code_builder *b, op_id extended, float zero)
{
    const struct machine_op extension = *op_at(b, extended);
    bool is_signed = extension.opcode == RV_VSEXT_VF4;
    float lowest = is_signed ? INT8_MIN : 0;

    if ((!is_signed && extension.opcode != RV_VZEXT_VF4) ||
        !(zero >= lowest && zero <= lowest + UINT8_MAX) || (float)(int)zero != zero)
        return 0;
    op_id halves = build_op(
        b, (struct machine_op){is_signed ? RV_VWSUB_VX : RV_VWSUBU_VX,
                               {extension.inputs[0], build_constant(b, TYPE_S32, (int)zero)},
                               BANK_VECTOR,
                               HALF,
                               1});

    return build_op(b, (struct machine_op){RV_VFWCVT_F_X_V, {halves}, BANK_VECTOR, WORD, HALF});
}

/* Halves the elements, with saturation. Nothing is shifted out, so vxrm does not matter. */
static op_id clipped(struct code_builder *b, bool is_signed, op_id wide)
{
    int bytes = op_at(b, wide)->bytes / 2;

    return build_op(b, (struct machine_op){is_signed ? RV_VNCLIP_WI : RV_VNCLIPU_WI,
                                           {wide},
                                           BANK_VECTOR,
                                           bytes,
                                           bytes,
                                           FORM_IMMEDIATE});
}

static op_id narrowed(struct code_builder *b, enum expr_type type, rvg_dtype dtype, op_id value)
{
    op_id zero = build_constant(b, TYPE_S32, 0);
    bool is_signed = dtype == RVG_S8;

    if (type == TYPE_S32 &&
        op_at(b, value)->opcode == (dtype_bytes(dtype) == 1 ? extension_of(dtype) : RV_VZEXT_VF2))
        return op_at(b, value)->inputs[0];
    if (type == TYPE_MASK)
        return build_select(b, value, build_constant(b, TYPE_S32, 1),
                            build_vector(b, RV_VMV_V_X, 1, zero, 0));
    if (type == TYPE_F32 && dtype == RVG_F16)
        return build_vector(b, RV_VFNCVT_F_F_W, 2, value, 0);
    if (type == TYPE_F32)
        value = build_vector(b, is_signed ? RV_VFNCVT_X_F_W : RV_VFNCVT_XU_F_W, 2, value, 0);
    else if (dtype == RVG_U8)
        value = clipped(b, false, build_binary(b, EXPR_MAX, TYPE_S32, value, zero));
    else
        value = clipped(b, is_signed, value);
    return dtype_bytes(dtype) == 1 ? clipped(b, is_signed, value) : value;
}

op_id build_look_up(struct code_builder *b, int port, enum expr_type type, rvg_dtype key_dtype,
                    op_id key)
{
    op_id keys = narrowed(b, type, key_dtype, build_splat(b, key));
    op_id bytes = build_op(
        b,
        (struct machine_op){RV_VLUXEI8_V, {build_position(b, port, 0), keys}, BANK_VECTOR, 1, 1});

    return build_vector(b, extension_of(b->code->ports[port].dtype), WORD, bytes, 0);
}

void build_store(struct code_builder *b, enum expr_type type, int port, int64_t offset, op_id value)
{
    const struct port *described = &b->code->ports[port];
    int opcode = described->columns == COLUMNS_STRIDED ? RV_VSSE8_V : RV_VSE8_V;
    int64_t bytes = dtype_bytes(described->dtype);

    value = build_splat(b, value);
    build_op(b, (struct machine_op){rv_sized(opcode, bytes),
                                    {bytes < WORD && type != TYPE_F16
                                         ? narrowed(b, type, described->dtype, value)
                                         : value},
                                    .form = FORM_ACCESS,
                                    .port = port,
                                    .variation = VARIES_BY_COLUMN | VARIES_BY_ROW,
                                    .immediate = offset});
}
