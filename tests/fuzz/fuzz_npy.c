/* What is read must convert without fault, and come back the same after it is written. */
#include <stdlib.h>

#include "cli/npy.h"
#include "exercise.h"

/* A real file, whose size the reader can ask for. */
static FILE *file_with(const uint8_t *bytes, size_t size)
{
    FILE *file = tmpfile();

    if (!file || fwrite(bytes, 1, size, file) != size || fseek(file, 0, SEEK_SET) != 0)
        abort();
    return file;
}

static void convert(const struct array *array, rvg_dtype dtype)
{
    struct array converted = {format_of_dtype(dtype), array->desc};

    set_dense_strides(&converted.desc, false);
    if (array_allocate(&converted) == RVG_OK && array_copy(array, &converted) == RVG_OK)
        npy_write(nowhere(), &converted);
    array_free(&converted);
}

static void write_and_read(const struct array *array)
{
    FILE *file = file_with((const uint8_t *)"", 0);
    struct array again;

    if (npy_write(file, array) != RVG_OK || fseek(file, 0, SEEK_SET) != 0 ||
        npy_read(file, &again) != RVG_OK)
        abort();
    for (int64_t i = 0; i < rvg_desc_elements(&array->desc); i++)
        if (array_get(array, i) < array_get(&again, i) ||
            array_get(array, i) > array_get(&again, i))
            abort();
    array_free(&again);
    fclose(file);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size)
{
    FILE *file = file_with(bytes, size);
    struct array array;

    if (npy_read(file, &array) == RVG_OK) {
        for (rvg_dtype dtype = RVG_F32; dtype < RVG_DTYPE_COUNT; dtype++)
            convert(&array, dtype);
        write_and_read(&array);
    }
    array_free(&array);
    fclose(file);
    return 0;
}
