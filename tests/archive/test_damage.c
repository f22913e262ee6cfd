/* Damaged files get a message or, where the checksums were made right, may run, but safely. The
 * sanitizers watch the library's code, and guard pages the generated code. */
#include <stdlib.h>

#include "archive/runtime/archive.h"
#include "support/archive_test.h"
#include "support/graph_text.h"
#include "support/open_graph.h"

/* An emulator tries a sample of the bytes. */
#ifdef __riscv
enum { BYTE_STEP = 23 };
#else
enum { BYTE_STEP = 1 };
#endif

enum network { PLAIN, LOOPING, OPEN, RECURRENT, COMPUTED, NETWORKS };

static const char recurrent_network[] =
    "x : f32[5,2,3]; w : f32[4,3]; r : f32[4,4]; b : f32[4]; h : f32[2,4];"
    "y last = RNN x w r b h reverse=1; out y last";

static const char computing_network[] =
    "x : f32[9]; t : f32[2,9]; z = 0; m = Greater x z; all c = NonZero m; dim n 0 9 c;"
    "i = Slice all starts=[0] sizes=[n]; g = Gather t i axis=1; y = Concat g t axis=1; out y";

static rvg_data *small_file(const char *target, enum network network)
{
    struct reference_graph *g = network == LOOPING ? looping_network() : small_network(1);
    rvg_graph *other = network == OPEN ? open_network()
                                       : graph_from_text(network == COMPUTED ? computing_network
                                                                             : recurrent_network);
    rvg_context *context = context_for(target);

    if (network == LOOPING)
        ASSERT_OK(add_looping_rules(context));
    rvg_archive *archive = archive_of(context, network >= OPEN ? other : g->graph);
    rvg_data *file = bytes_of(archive);

    rvg_archive_close(archive);
    rvg_context_release(context);
    rvg_graph_destroy(other);
    reference_end(g);
    return file;
}

static rvg_status try_open(const void *bytes, size_t count, unsigned flags)
{
    rvg_archive *archive;
    rvg_data *data;

    ASSERT_OK(rvg_data_wrap(NULL, bytes, count, NULL, NULL, &data));
    rvg_set_error("no message");
    rvg_status status = rvg_archive_open_data(NULL, data, flags, &archive);

    rvg_archive_close(archive);
    rvg_data_release(data);
    return status;
}

TEST(every_truncation_and_every_damaged_byte_is_refused)
{
    rvg_data *file = small_file("generic", PLAIN);
    unsigned char *bytes = rvg_data_bytes(file);
    size_t size = rvg_data_size(file);

    for (size_t i = 0; i < size; i += BYTE_STEP) {
        ASSERT(try_open(bytes, i, 0) == RVG_INVALID &&
                   strstr(rvg_last_error(), i ? "cut short" : "empty"),
               "cut at %zu: %s", i, rvg_last_error());
        bytes[i] ^= 1 << i % 8;
        ASSERT(try_open(bytes, size, 0) != RVG_OK && strstr(rvg_last_error(), "the archive: it"),
               "byte %zu: %s", i, rvg_last_error());
        bytes[i] ^= 1 << i % 8;
    }
    bytes[size - 1] ^= 1;
    ASSERT_FAILS(try_open(bytes, size, 0), RVG_INVALID, "weights do not match");
    ASSERT_OK(try_open(bytes, size, RVG_OPEN_SKIP_WEIGHTS_CHECKSUM));
    rvg_data_release(file);
}

TEST(other_files_are_named_for_what_they_are)
{
    static const char pointer[] = "version https://git-lfs.github.com/spec/v1\noid sha256:";
    static const char as_text[] = "\x89RVG\n\x1a\n";
    struct file_header later = {RVG_ARCHIVE_MAGIC, .version = FORMAT_VERSION + 1};
    rvg_archive *archive;

    ASSERT_FAILS(try_open(pointer, sizeof pointer, 0), RVG_INVALID, "git lfs pull");
    ASSERT_FAILS(try_open(as_text, sizeof as_text, 0), RVG_INVALID, "line endings");
    ASSERT_FAILS(try_open(&later, sizeof later, 0), RVG_UNSUPPORTED, "later release");
    ASSERT_FAILS(rvg_archive_open(NULL, SOURCE_DIR, 0, &archive), RVG_INVALID, "regular file");
    ASSERT_FAILS(rvg_archive_open(NULL, SOURCE_DIR "/LICENSE", 0, &archive), RVG_INVALID,
                 "LICENSE: it does not begin as");
    ASSERT_FAILS(rvg_archive_open(NULL, SOURCE_DIR "/absent.rvg", 0, &archive), RVG_SYSTEM_ERROR,
                 "absent.rvg: cannot open it: No such file");
}

static bool loads_and_runs(rvg_data *file, rvg_context *context)
{
    rvg_archive *archive;
    rvg_program *program = NULL;

    rvg_set_error("no message");
    rvg_status status = rvg_archive_open_data(NULL, file, 0, &archive);

    if (status == RVG_OK)
        status = rvg_archive_load(archive, context, 0, &program);
    if (status == RVG_OK)
        run_if_quick(program);
    else
        ASSERT(strstr(rvg_last_error(), "the archive"), "%s", rvg_last_error());
    rvg_program_destroy(program);
    rvg_archive_close(archive);
    return status == RVG_OK;
}

/* The index, without its padding. Weights are only numbers. */
static size_t end_of_index(rvg_data *file)
{
    const struct file_header *header = rvg_data_bytes(file);
    size_t end = header->weights_offset;

    while (!((const char *)header)[end - 1])
        end--;
    return end + sizeof(uint64_t);
}

/* Even runs read the compiled section, and odd ones the source. */
static const unsigned char flips[] = {0x01, 0x04, 0x02, 0x80, 0x48, 0x01};

TEST_LOOP(damage_under_right_checksums_is_refused_or_harmless, NETWORKS * sizeof flips)
{
    rvg_data *file = small_file("native", _i / sizeof flips), *damaged;
    rvg_context *context = context_for("native");
    size_t refused = 0, ran = 0;

    if (_i % 2)
        change_fingerprint(file);
    for (size_t i = _i % BYTE_STEP; i < end_of_index(file); i += BYTE_STEP) {
        ASSERT_OK(rvg_data_create(NULL, rvg_data_bytes(file), rvg_data_size(file), &damaged));
        ((unsigned char *)rvg_data_bytes(damaged))[i] ^= flips[_i % sizeof flips];
        make_checksums_right(damaged);
        ++*(loads_and_runs(damaged, context) ? &ran : &refused);
        rvg_data_release(damaged);
    }
    ck_assert(refused > 0 && ran > 0);
    rvg_context_release(context);
    rvg_data_release(file);
}
