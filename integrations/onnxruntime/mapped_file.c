#include "onnxruntime/mapped_file.h"

#include <inttypes.h>
#include <string.h>

rvg_status find_mapped_file(struct arena *arena, const OrtGraph *graph,
                            const OrtValueInfo *initializer, struct mapped_file *file)
{
    OrtExternalInitializerInfo *info;
    const char *model;

    ORT_TRY(Graph_GetModelPath, graph, &model);
    ORT_TRY(ValueInfo_GetExternalInitializerInfo, initializer, &info);
    if (!info)
        return RVG_OK;
    file->path = arena_printf(arena, "%.*s%s", folder_length(model), model ? model : "",
                              ort->ExternalInitializerInfo_GetFilePath(info));
    ort->ReleaseExternalInitializerInfo(info);
    RVG_TRY(ALLOCATED(file->path));
    rvg_query_file(file->path, &file->version); /* after a failure, no mapping has its inode */
    return RVG_OK;
}

static bool is_mapped_from(uint64_t inode, uintptr_t address)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    uint64_t start, end, mapped;
    bool found = false;

    if (!maps)
        return false;
    /* NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers */
    while (!found && fscanf(maps, "%" SCNx64 "-%" SCNx64 " %*s %*s %*s %" SCNu64 "%*[^\n]", &start,
                            &end, &mapped) == 3)
        found = mapped == inode && start <= address && address < end;
    fclose(maps);
    return found;
}

bool is_spoiled(const struct mapped_file *file, const void *address)
{
    rvg_file_version now = {0};

    if (!file->version.inode)
        return false;
    rvg_query_file(file->path, &now);
    return memcmp(&now, &file->version, sizeof now) != 0 &&
           is_mapped_from(file->version.inode, (uintptr_t)address);
}
