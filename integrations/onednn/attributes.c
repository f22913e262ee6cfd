/* A primitive's attributes, as the caller sets them. */
#include <stdlib.h>

#include "onednn/primitives.h"

struct dnnl_primitive_attr default_attr(void)
{
    struct dnnl_primitive_attr attr = {0};

    dnnl_get_default_fpmath_mode(&attr.precision.fpmath);
    return attr;
}

dnnl_status_t dnnl_primitive_attr_clone(dnnl_primitive_attr_t *attr,
                                        const_dnnl_primitive_attr_t existing_attr)
{
    REQUIRE(attr && existing_attr);
    if (!(*attr = malloc(sizeof **attr)))
        return dnnl_out_of_memory;
    **attr = *existing_attr;
    (*attr)->post_ops = (struct dnnl_post_ops){0};
    if (post_ops_assign(&(*attr)->post_ops, &existing_attr->post_ops) == dnnl_success)
        return dnnl_success;
    free(*attr);
    *attr = NULL;
    return dnnl_out_of_memory;
}

dnnl_status_t dnnl_primitive_attr_create(dnnl_primitive_attr_t *attr)
{
    struct dnnl_primitive_attr defaults = default_attr();

    return dnnl_primitive_attr_clone(attr, &defaults);
}

dnnl_status_t dnnl_primitive_attr_destroy(dnnl_primitive_attr_t attr)
{
    if (attr)
        free(attr->post_ops.items);
    free(attr);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_post_ops(dnnl_primitive_attr_t attr,
                                               const_dnnl_post_ops_t post_ops)
{
    REQUIRE(attr && post_ops);
    return post_ops_assign(&attr->post_ops, post_ops);
}

dnnl_status_t dnnl_primitive_attr_get_post_ops(const_dnnl_primitive_attr_t attr,
                                               const_dnnl_post_ops_t *post_ops)
{
    REQUIRE(attr && post_ops);
    *post_ops = &attr->post_ops;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_fpmath_mode_v2(dnnl_primitive_attr_t attr,
                                                     dnnl_fpmath_mode_t mode, int apply_to_int)
{
    REQUIRE(attr && is_fpmath_mode(mode));
    attr->precision = (struct precision){mode, apply_to_int != 0};
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_fpmath_mode(dnnl_primitive_attr_t attr,
                                                  dnnl_fpmath_mode_t mode)
{
    return dnnl_primitive_attr_set_fpmath_mode_v2(attr, mode, false);
}

dnnl_status_t dnnl_primitive_attr_get_fpmath_mode_v2(const_dnnl_primitive_attr_t attr,
                                                     dnnl_fpmath_mode_t *mode, int *apply_to_int)
{
    REQUIRE(attr);
    GIVE(mode, attr->precision.fpmath);
    GIVE(apply_to_int, attr->precision.applies_to_integers);
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_fpmath_mode(const_dnnl_primitive_attr_t attr,
                                                  dnnl_fpmath_mode_t *mode)
{
    return dnnl_primitive_attr_get_fpmath_mode_v2(attr, mode, NULL);
}

dnnl_status_t dnnl_primitive_attr_set_accumulation_mode(dnnl_primitive_attr_t attr,
                                                        dnnl_accumulation_mode_t mode)
{
    REQUIRE(attr && (unsigned)mode <= dnnl_accumulation_mode_f16);
    attr->accumulation = mode;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_accumulation_mode(const_dnnl_primitive_attr_t attr,
                                                        dnnl_accumulation_mode_t *mode)
{
    REQUIRE(attr && mode);
    *mode = attr->accumulation;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_scratchpad_mode(dnnl_primitive_attr_t attr,
                                                      dnnl_scratchpad_mode_t mode)
{
    REQUIRE(attr && (unsigned)mode <= dnnl_scratchpad_mode_user);
    attr->scratchpad = mode;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_scratchpad_mode(const_dnnl_primitive_attr_t attr,
                                                      dnnl_scratchpad_mode_t *mode)
{
    REQUIRE(attr && mode);
    *mode = attr->scratchpad;
    return dnnl_success;
}

/* The value is only kept: every program is deterministic. */
dnnl_status_t dnnl_primitive_attr_set_deterministic(dnnl_primitive_attr_t attr, int value)
{
    REQUIRE(attr);
    attr->is_deterministic = value;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_deterministic(const_dnnl_primitive_attr_t attr, int *value)
{
    REQUIRE(attr && value);
    *value = attr->is_deterministic;
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_set_rounding(dnnl_primitive_attr_t attr, int arg,
                                               dnnl_rounding_mode_t mode)
{
    REQUIRE(attr && (unsigned)mode <= dnnl_rounding_mode_stochastic);
    if (arg == DNNL_ARG_DST)
        attr->rounding = mode;
    else if (mode == dnnl_rounding_mode_stochastic)
        return answer(RVG_FAIL(RVG_UNSUPPORTED, "only a destination is rounded stochastically"));
    return dnnl_success;
}

dnnl_status_t dnnl_primitive_attr_get_rounding(dnnl_primitive_attr_t attr, int arg,
                                               dnnl_rounding_mode_t *mode)
{
    REQUIRE(attr && mode);
    *mode = arg == DNNL_ARG_DST ? attr->rounding : dnnl_rounding_mode_environment;
    return dnnl_success;
}

static dnnl_status_t set_parameter(dnnl_primitive_attr_t attr, struct parameter parameter,
                                   int group_count, const dnnl_dim_t *groups)
{
    size_t place = 0;

    REQUIRE(attr && parameter.mask >= 0 && dnnl_data_type_size(parameter.type));
    REQUIRE(group_count == 0 || (group_count == 2 && groups && groups[0] > 0 && groups[1] > 0));
    for (int i = 0; i < 2; i++)
        parameter.groups[i] = group_count ? groups[i] : 1;
    while (place < attr->parameter_count && attr->parameters[place].id != parameter.id)
        place++;
    if (place == MAX_PARAMETERS)
        return answer(RVG_FAIL(RVG_UNSUPPORTED, "no primitive has so many scales and zero points"));
    attr->parameters[place] = parameter;
    attr->parameter_count += place == attr->parameter_count;
    return dnnl_success;
}

/* All memory is the host's, so a scale that is `is_on_host` is like any other. */
dnnl_status_t dnnl_primitive_attr_set_scales_v3(dnnl_primitive_attr_t attr, int arg, int mask,
                                                int ndims, const dnnl_dims_t group_dims,
                                                dnnl_data_type_t data_type, int is_on_host,
                                                dnnl_quantization_mode_t qmode)
{
    (void)is_on_host;
    if (qmode != dnnl_quantization_mode_static_sazp)
        return answer(RVG_FAIL(RVG_UNSUPPORTED, "no primitive computes its own scales"));
    return set_parameter(attr, (struct parameter){DNNL_ARG_ATTR_SCALES | arg, mask, data_type},
                         ndims, group_dims);
}

dnnl_status_t dnnl_primitive_attr_set_scales_v2(dnnl_primitive_attr_t attr, int arg, int mask,
                                                int ndims, const dnnl_dims_t group_dims,
                                                dnnl_data_type_t data_type, int is_on_host)
{
    return dnnl_primitive_attr_set_scales_v3(attr, arg, mask, ndims, group_dims, data_type,
                                             is_on_host, dnnl_quantization_mode_static_sazp);
}

dnnl_status_t dnnl_primitive_attr_set_scales(dnnl_primitive_attr_t attr, int arg, int mask,
                                             int group_ndims, const dnnl_dims_t group_dims,
                                             dnnl_data_type_t data_type)
{
    return dnnl_primitive_attr_set_scales_v2(attr, arg, mask, group_ndims, group_dims, data_type,
                                             false);
}

dnnl_status_t dnnl_primitive_attr_set_scales_mask(dnnl_primitive_attr_t attr, int arg, int mask)
{
    return dnnl_primitive_attr_set_scales(attr, arg, mask, 0, NULL, dnnl_f32);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points_v2(dnnl_primitive_attr_t attr, int arg, int mask,
                                                     int ndims, const dnnl_dims_t group_dims,
                                                     dnnl_data_type_t data_type, int is_on_host)
{
    (void)is_on_host;
    return set_parameter(attr, (struct parameter){DNNL_ARG_ATTR_ZERO_POINTS | arg, mask, data_type},
                         ndims, group_dims);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points(dnnl_primitive_attr_t attr, int arg, int mask,
                                                  int group_ndims, const dnnl_dims_t group_dims,
                                                  dnnl_data_type_t data_type)
{
    return dnnl_primitive_attr_set_zero_points_v2(attr, arg, mask, group_ndims, group_dims,
                                                  data_type, false);
}

dnnl_status_t dnnl_primitive_attr_set_zero_points_mask(dnnl_primitive_attr_t attr, int arg,
                                                       int mask)
{
    return dnnl_primitive_attr_set_zero_points(attr, arg, mask, 0, NULL, dnnl_s32);
}
