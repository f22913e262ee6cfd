#include "npy.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file_bytes.h"

#define MAGIC "\x93NUMPY"
#define MAX_ELEMENTS (INT64_C(1) << 40)
#define MALFORMED(field) RVG_FAIL(RVG_INVALID, "the header has no valid '%s'", field)

enum { MAGIC_BYTES = 6, MAX_HEADER_BYTES = 16384, HEADER_ALIGNMENT = 64 };

static const struct number_format numpy_formats[] = {
    {NUMBER_FLOAT, 16, 5}, {NUMBER_FLOAT, 32, 8}, {NUMBER_FLOAT, 64, 11}, {NUMBER_SIGNED, 8},
    {NUMBER_SIGNED, 16},   {NUMBER_SIGNED, 32},   {NUMBER_SIGNED, 64},    {NUMBER_UNSIGNED, 8},
    {NUMBER_UNSIGNED, 16}, {NUMBER_UNSIGNED, 32}, {NUMBER_UNSIGNED, 64},  {NUMBER_BOOLEAN, 8},
};

static const struct number_format *numpy_format(int kind, long bytes)
{
    for (size_t i = 0; i < sizeof numpy_formats / sizeof *numpy_formats; i++)
        if ((int)numpy_formats[i].kind == kind && numpy_formats[i].bits / 8 == bytes)
            return &numpy_formats[i];
    return NULL;
}

static rvg_status read_exactly(FILE *file, void *memory, size_t bytes, const char *what)
{
    if (fread(memory, 1, bytes, file) == bytes)
        return RVG_OK;
    return ferror(file) ? RVG_FAIL(RVG_SYSTEM_ERROR, "%s", strerror(errno))
                        : RVG_FAIL(RVG_INVALID, "the file ends inside its %s", what);
}

static rvg_status check_magic(FILE *file)
{
    char bytes[sizeof LFS_POINTER];
    struct file_bytes start = {bytes, MAGIC_BYTES};

    RVG_TRY(read_exactly(file, bytes, start.size, ".npy header"));
    if (holds_at(start, 0, MAGIC))
        return RVG_OK;
    start.size += fread(bytes + start.size, 1, sizeof bytes - start.size, file);
    RVG_TRY(refuse_lfs_pointer(start));
    if (holds_at(start, 0, "PK"))
        return RVG_FAIL(RVG_INVALID,
                        "this is a zip archive such as .npz; save each array with numpy.save");
    return RVG_FAIL(RVG_INVALID, "this is not a .npy file; write it with numpy.save");
}

static rvg_status read_header(FILE *file, char header[MAX_HEADER_BYTES + 1])
{
    uint8_t version[2];
    uint32_t length = 0;

    RVG_TRY(check_magic(file));
    RVG_TRY(read_exactly(file, version, sizeof version, "header"));
    if (version[0] < 1 || version[0] > 3)
        return RVG_FAIL(RVG_UNSUPPORTED, ".npy version %d is not known", version[0]);
    RVG_TRY(read_exactly(file, &length, version[0] == 1 ? 2 : 4, "header"));
    if (length > MAX_HEADER_BYTES)
        return RVG_FAIL(RVG_UNSUPPORTED, "the header is past the limit of %d bytes",
                        MAX_HEADER_BYTES);
    header[length] = '\0';
    return read_exactly(file, header, length, "header");
}

/* The header is a Python dictionary. This is the text from the key's value on, or "". */
static const char *value_of(const char *header, const char *key)
{
    const char *found = strstr(header, key), *colon = found ? strchr(found, ':') : NULL;

    return colon ? colon + 1 + strspn(colon + 1, " ") : "";
}

static rvg_status parse_type(const char *text, struct number_format *format, bool *big_endian)
{
    if (*text == '[')
        return RVG_FAIL(RVG_UNSUPPORTED, "it holds records; save one field with numpy.save");
    if (*text != '\'' && *text != '"')
        return MALFORMED("descr");
    const char *type = text + 1, *kind = type + strspn(type, "<>|=");
    const struct number_format *found =
        *kind ? numpy_format(*kind, strtol(kind + 1, NULL, 10)) : NULL;

    if (!found)
        return RVG_FAIL(RVG_UNSUPPORTED,
                        "its type '%.*s' is no float, integer or bool of up to 64 bits; save bf16 "
                        "and f8 as float32",
                        (int)strcspn(type, "'\"\n"), type);
    *format = *found;
    *big_endian = *type == '>';
    return RVG_OK;
}

static rvg_status parse_shape(const char *text, rvg_tensor_desc *desc)
{
    int64_t bound = 1;

    if (*text++ != '(')
        return MALFORMED("shape");
    for (text += strspn(text, " "); isdigit((unsigned char)*text); text += strspn(text, "L, ")) {
        char *end;
        int64_t dim = strtoll(text, &end, 10);

        if (desc->rank == RVG_MAX_RANK)
            return RVG_FAIL(RVG_UNSUPPORTED, "its rank is past the limit of %d", RVG_MAX_RANK);
        if (dim > MAX_ELEMENTS / bound)
            return RVG_FAIL(RVG_UNSUPPORTED, "its shape is past the limit of 2^40 elements");
        bound *= dim ? dim : 1;
        desc->dims[desc->rank++] = dim;
        text = end;
    }
    return *text == ')' ? RVG_OK : MALFORMED("shape");
}

static void reverse_bytes(const struct array *array)
{
    size_t width = array->format.bits / 8;
    uint8_t *end = (uint8_t *)array->data + array_bytes(array);

    for (uint8_t *element = array->data; element < end; element += width)
        for (uint8_t *low = element, *high = element + width - 1; low < high; low++, high--) {
            uint8_t byte = *low;

            *low = *high;
            *high = byte;
        }
}

static rvg_status read_values(FILE *file, struct array *array)
{
    size_t bytes = array_bytes(array);
    struct stat status;

    if (fstat(fileno(file), &status) == 0 && S_ISREG(status.st_mode) &&
        (size_t)(status.st_size - ftell(file)) != bytes)
        return RVG_FAIL(RVG_INVALID, "its shape needs %zu bytes of values, and it has %jd", bytes,
                        (intmax_t)(status.st_size - ftell(file)));
    array->data = rvg_allocate(NULL, bytes);
    return array->data ? read_exactly(file, array->data, bytes, "values") : RVG_OUT_OF_MEMORY;
}

rvg_status npy_read(FILE *file, struct array *array)
{
    char header[MAX_HEADER_BYTES + 1];
    bool big_endian;

    *array = (struct array){0};
    RVG_TRY(read_header(file, header));
    RVG_TRY(parse_type(value_of(header, "descr"), &array->format, &big_endian));
    RVG_TRY(parse_shape(value_of(header, "shape"), &array->desc));
    const char *order = value_of(header, "fortran_order");
    bool fortran_order = strncmp(order, "True", 4) == 0;

    if (!fortran_order && strncmp(order, "False", 5) != 0)
        return MALFORMED("fortran_order");
    set_dense_strides(&array->desc, fortran_order);
    RVG_TRY(read_values(file, array));
    if (big_endian)
        reverse_bytes(array);
    return RVG_OK;
}

static struct number_format format_in_file(struct number_format format)
{
    const struct number_format *same = numpy_format(format.kind, (format.bits + 7) / 8);

    return same && same->exponent_bits == format.exponent_bits ? *same : format_of_dtype(RVG_F32);
}

static void write_header(FILE *file, const struct array *array)
{
    enum { PREAMBLE_BYTES = MAGIC_BYTES + 4 };
    char text[128 + 22 * RVG_MAX_RANK];
    int length =
        sprintf(text, "{'descr': '%c%c%d', 'fortran_order': False, 'shape': (",
                array->format.bits == 8 ? '|' : '<', array->format.kind, array->format.bits / 8);

    for (int axis = 0; axis < array->desc.rank; axis++)
        length += sprintf(text + length, "%" PRId64 ",", array->desc.dims[axis]);
    length += sprintf(text + length, ")}");
    length += HEADER_ALIGNMENT - (PREAMBLE_BYTES + length) % HEADER_ALIGNMENT;
    fprintf(file, MAGIC "%c%c%c%c%-*s\n", 1, 0, length % 256, length / 256, length - 1, text);
}

rvg_status npy_write(FILE *file, const struct array *array)
{
    struct array dense = {format_in_file(array->format), array->desc};

    set_dense_strides(&dense.desc, false);
    RVG_TRY(array_allocate(&dense));
    rvg_status status = array_copy(array, &dense);

    if (status == RVG_OK) {
        write_header(file, &dense);
        fwrite(dense.data, 1, array_bytes(&dense), file);
    }
    array_free(&dense);
    return status;
}
