/* The packing in panels, against a formula for each element's place, and its way back. */
#include <stdlib.h>

#include "base/util.h"
#include "primitives/packing.h"
#include "support/random.h"
#include "support/test.h"

enum { MATRICES = 2, ROWS = 3, PANEL = 8, VECTOR = 4, ROOM = 4096 };

static const struct {
    rvg_dtype dtype;
    int slot;
    bool interleaves;
} forms[] = {{RVG_F32, 1}, {RVG_F16, 1},  {RVG_S8, 1},       {RVG_S8, 2},
             {RVG_U8, 2},  {RVG_BF16, 2}, {RVG_S8, 2, true}, {RVG_U4, 4, true}};

static uint32_t bits_at(const uint8_t *memory, int bits, int64_t index)
{
    uint32_t value = 0;

    for (int bit = 0; bit < bits; bit++)
        value |= (uint32_t)(memory[(index * bits + bit) / 8] >> (index * bits + bit) % 8 & 1)
                 << bit;
    return value;
}

static int64_t slot_of(int64_t columns, int64_t matrix, int64_t row, int64_t column)
{
    int64_t first = column / PANEL * PANEL, padded = round_up(columns, VECTOR);

    return (matrix * padded + first) * ROWS + row * min_of(PANEL, padded - first) + column - first;
}

static uint32_t widened(rvg_dtype dtype, uint32_t bits)
{
    return dtype == RVG_BF16 ? bits << 16 : dtype == RVG_S8 && bits >= 0x80 ? bits | 0xff00 : bits;
}

static void check_places(const struct packing *packing, int form, const uint8_t *source,
                         const uint8_t *packed)
{
    const int64_t *dims = packing->source.dims, *strides = packing->source.strides;
    int bits = rvg_dtype_bits(forms[form].dtype), slot = forms[form].slot;

    for (int64_t i = 0; i < memory_elements(&packing->source); i++) {
        int64_t column = i % dims[3], level = i / dims[3] % dims[2];
        int64_t row = i / dims[3] / dims[2] % ROWS, matrix = i / dims[3] / dims[2] / ROWS;
        int64_t place = slot_of(dims[3], matrix, row, column);
        uint32_t given = bits_at(source, bits,
                                 matrix * strides[0] + row * strides[1] + level * strides[2] +
                                     column * strides[3]);

        if (slot == 1 || forms[form].interleaves)
            ASSERT(bits_at(packed, bits, place * slot + level) == given, "element %d", (int)i);
        else
            ASSERT(bits_at(packed, 2 * bits, place) == widened(forms[form].dtype, given),
                   "element %d", (int)i);
    }
}

static void check_both_ways(int form, int64_t columns, const int *order)
{
    int64_t dims[] = {MATRICES, ROWS, forms[form].interleaves ? forms[form].slot : 1, columns};
    struct memory_desc memory = memory_dense(forms[form].dtype, 4, dims, order);
    struct packing packing =
        packing_in_panels(&memory, (struct panel_layout){PANEL, VECTOR, forms[form].slot, 1,
                                                         forms[form].interleaves});
    _Alignas(float) uint8_t source[ROOM] = {0}, packed[ROOM] = {0}, restored[ROOM] = {0};
    int bits = rvg_dtype_bits(memory.dtype);
    struct random random = {columns};
    struct piece pieces[MAX_PIECES];

    for (int64_t i = 0; i < memory_elements(&memory) * bits / 8; i++)
        source[i] = random_bits(&random);
    ck_assert_int_eq(packing.bytes,
                     round_up(columns, VECTOR) * MATRICES * ROWS * forms[form].slot * bits / 8);
    packing.format->pack(&packing, source, packed);
    check_places(&packing, form, source, packed);
    for (int i = packing.format->list_pieces(&packing, pieces); i-- > 0;)
        piece_unpack(&pieces[i], packed, restored);
    ck_assert_mem_eq(restored, source, ROOM);
}

TEST_LOOP(elements_go_to_their_places_and_back, COUNT_OF(forms))
{
    for (int64_t columns = 0; columns <= 3 * (int64_t)PANEL; columns++) {
        check_both_ways(_i, columns, NULL);
        check_both_ways(_i, columns, (int[]){3, 1, 0, 2});
    }
}

TEST(halves_are_widened_to_floats)
{
    const uint16_t halves[] = {0x3c00, 0xc500, 0x0001, 0x8000, 0x7bff};
    const float expected[8] = {1, -5, 0x1p-24f, -0.0f, 65504};
    struct memory_desc memory = memory_dense(RVG_F16, 2, (int64_t[]){1, 5}, NULL);
    struct packing packing = packing_in_panels(&memory, (struct panel_layout){PANEL, VECTOR, 2});
    float packed[8] = {0};

    packing.format->pack(&packing, halves, packed);
    ck_assert_mem_eq(packed, expected, sizeof packed);
}
