#include "backend_dnnl/lower/index_map.h"
#include "support/random.h"
#include "support/test.h"

static int64_t address_of(const struct memory_desc *memory, int64_t flat)
{
    int64_t address = 0;

    for (int axis = memory->rank - 1; axis >= 0; flat /= memory->dims[axis--])
        address += flat % memory->dims[axis] * memory->strides[axis];
    return address;
}

static struct memory_desc random_shape(struct random *random, int64_t elements)
{
    int64_t dims[RVG_MAX_RANK];
    int rank = random_between(random, 1, 4);

    for (int axis = 0; axis < rank; axis++) {
        int64_t dim = random_between(random, 1, 6);

        dims[axis] = axis == rank - 1 ? elements : elements % dim ? 1 : dim;
        elements /= dims[axis];
    }
    return memory_dense(RVG_F32, rank, dims, NULL);
}

/* If any strides do it, those that the first step along each axis shows will. */
static bool has_a_map(const struct memory_desc *from, struct memory_desc to)
{
    for (int axis = 0; axis < to.rank; axis++)
        to.strides[axis] = address_of(from, to.strides[axis]);
    for (int64_t flat = 0; flat < memory_elements(from); flat++)
        if (address_of(from, flat) != address_of(&to, flat))
            return false;
    return true;
}

TEST(a_reshape_has_a_map_exactly_when_one_exists)
{
    enum { ROUNDS = 3000, ELEMENTS = 72 };
    struct random random = {1};
    int mapped = 0;

    for (int round = 0; round < ROUNDS; round++) {
        struct memory_desc from = random_shape(&random, ELEMENTS),
                           to = random_shape(&random, ELEMENTS), result;
        int changed = random_between(&random, 0, from.rank - 1);

        for (int axis = 0; axis <= changed; axis++)
            from.strides[axis] *= round % 5 - 1;
        bool found = map_reshape(&from, to.rank, to.dims, &result);

        ASSERT(found == has_a_map(&from, to), "round %d", round);
        for (int64_t flat = 0; found && flat < ELEMENTS; flat++)
            ASSERT(address_of(&from, flat) == address_of(&result, flat), "round %d", round);
        mapped += found;
    }
    ck_assert(mapped > ROUNDS / 4 && mapped < ROUNDS * 9 / 10);
}

TEST(overlapping_layouts_are_told_apart)
{
    ck_assert(is_one_to_one(&(struct memory_desc){RVG_F32, 2, {3, 4}, {1, 5}}));
    ck_assert(!is_one_to_one(&(struct memory_desc){RVG_F32, 2, {3, 4}, {3, 1}}));
    ck_assert(!is_one_to_one(&(struct memory_desc){RVG_F32, 2, {3, 4}, {0, 1}}));
}
