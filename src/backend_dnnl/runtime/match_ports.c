#include "backend_dnnl/runtime/match_ports.h"

#include <inttypes.h>

#include "base/tensor_desc.h"

/* Without `extents`, an open dimension takes any size within its bounds. */
static bool takes(const rvg_dims *dims, const rvg_tensor_desc *port, const rvg_tensor_desc *given,
                  const int64_t *extents)
{
    if (given->dtype != RVG_DTYPE_UNKNOWN && given->dtype != port->dtype)
        return false;
    if (given->rank != port->rank)
        return given->rank == RVG_UNKNOWN;
    for (int axis = 0; axis < port->rank; axis++) {
        int64_t size = given->dims[axis], dim = port->dims[axis];
        rvg_dim_info bounds = rvg_dims_query(dims, extents ? dim_value(dim, extents) : dim);

        if (size != RVG_UNKNOWN && size != dim && (size < bounds.low || size > bounds.high))
            return false;
    }
    return true;
}

static rvg_status refuse(const rvg_dims *dims, const rvg_port *port, rvg_tensor_desc given,
                         const struct dim_values *named)
{
    const char *joint = ", with";

    given.dtype = given.dtype == RVG_DTYPE_UNKNOWN ? port->desc.dtype : given.dtype;
    rvg_set_error("input '%s' is %s, and must be %s", port->name, rvg_desc_format(&given).text,
                  rvg_dims_format_desc(dims, &port->desc).text);
    for (size_t i = 0; desc_is_open(&port->desc) && i < dims->named.count; i++)
        if (named->known >> i & 1) {
            rvg_set_error("%s%s %s = %" PRId64, rvg_last_error(), joint,
                          rvg_dims_get(dims, i)->name, named->values[i]);
            joint = ",";
        }
    return RVG_INVALID;
}

rvg_status match_ports(const rvg_dims *dims, const rvg_port *ports, size_t count,
                       const rvg_tensor_desc *given, struct dim_values *named)
{
    int64_t extents[MAX_FORMULAS + 1];
    bool knows_all = true;

    for (size_t i = 0; i < count; i++) {
        RVG_TRY_AT(desc_validate(&given[i]), "input '%s'", ports[i].name);
        dims_solve(dims, &ports[i].desc, &given[i], named);
    }
    for (size_t i = 0; i < dims->named.count; i++)
        if (named->known >> i & 1)
            RVG_TRY(dims_admit(rvg_dims_get(dims, i), named->values[i]));
        else
            knows_all = false;
    if (knows_all)
        RVG_TRY(dims_evaluate(dims, named->values, extents));
    for (size_t i = 0; i < count; i++)
        if (!takes(dims, &ports[i].desc, &given[i], knows_all ? extents : NULL))
            return refuse(dims, &ports[i], given[i], named);
    return RVG_OK;
}
