#include "backend_dnnl/passes.h"

#include "base/util.h"

const struct pass backend_passes[] = {
    {"remove_dead_ops", remove_dead_ops},
    {"fold_constants", fold_constants, .summary = "Computes the ops whose inputs are all constant"},
    {"fold_batch_norms", fold_batch_norms,
     .summary = "Moves constant statistics into the convolution before them"},
    {"apply_replace_rules", apply_replace_rules, true},
    {"fold_constants", fold_constants}, /* those that a rule brought together */
    {"fold_pads", fold_pads, true, "Makes a constant Pad the padding of a convolution or pooling"},
    {"form_attention", form_attention, true,
     "Makes one op of attention by a few queries over a cache"},
    {"keep_bytes", keep_bytes, true,
     "Cancels a Dequantize and a Quantize around views and max pooling"},
    {"unshare_dequantizes", unshare_dequantizes, true, "Gives each reader of a Dequantize its own"},
    {"close_scans", close_scans},
    {"apply_fuse_rules", apply_fuse_rules, true},
    {"form_partitions", form_partitions},
};
const size_t backend_pass_count = COUNT_OF(backend_passes);
