/* What only a real kernel does to generated code: it saves and restores the vector registers as it
 * moves threads and delivers signals, and it may deny V, executable memory or riscv_hwprobe.
 * scripts/test-linux runs this on four harts. */
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/util.h"
#include "cpu/rv64/detect.h"
#include "support/graph_text.h"

enum { HARTS = 4, ROWS = 48, WIDTH = 40 };

/* Linux's numbers, which the headers of an older system lack. */
enum { HWPROBE_CALL = 258, SET_MDWE = 65, MDWE_REFUSE_EXEC_GAIN = 1 };
enum { SET_VECTOR_CONTROL = 69, VECTOR_OFF_AFTER_EXEC = 1 << 2, VECTOR_INHERITED = 1 << 4 };

static float x[ROWS][WIDTH], weights[WIDTH][WIDTH], undisturbed[ROWS][WIDTH];

static rvg_program *compile(const char *text, int threads)
{
    rvg_context *context = context_with_threads(NULL, threads);
    rvg_graph *graph = graph_from_text(text);
    rvg_program *program;

    ASSERT_OK(rvg_graph_compile(context, graph, NULL, NULL, &program));
    rvg_graph_destroy(graph);
    rvg_context_release(context);
    return program;
}

static rvg_program *compile_layer(int threads)
{
    return compile("x : f32[48,40]; w : f32[40,40]; p = MatMul x w; y = SoftMax p", threads);
}

static void assert_row_is_right(int row)
{
    double powers[WIDTH], sum = 0;

    for (int column = 0; column < WIDTH; column++) {
        double product = 0;

        for (int k = 0; k < WIDTH; k++)
            product += (double)x[row][k] * weights[k][column];
        sum += powers[column] = exp(product);
    }
    for (int column = 0; column < WIDTH; column++)
        ASSERT(fabs(undisturbed[row][column] - powers[column] / sum) < 1e-5, "row %d", row);
}

/* Gives `undisturbed`, and tells which kernels ran. */
static const char *run_undisturbed(void)
{
    rvg_program *program = compile_layer(1);
    const char *kernel = rvg_program_query(program)->steps->kernel;

    for (int i = 0; i < ROWS * WIDTH; i++)
        x[i / WIDTH][i % WIDTH] = weights[i % WIDTH][i / WIDTH % WIDTH] = sinf((float)(i * i)) / 2;
    ASSERT_OK(
        rvg_program_execute(program, (const void *[]){x, weights}, (void *[]){undisturbed}, NULL));
    for (int row = 0; row < ROWS; row++)
        assert_row_is_right(row);
    rvg_program_destroy(program);
    return kernel;
}

static bool gives_the_same_bits(const rvg_program *program)
{
    unsigned char y[sizeof undisturbed] __attribute__((aligned(sizeof(float)))) = {0};

    return rvg_program_execute(program, (const void *[]){x, weights}, (void *[]){y}, NULL) ==
               RVG_OK &&
           memcmp(y, (const void *)undisturbed, sizeof y) == 0;
}

static void for_each_other_thread(void (*visit)(pid_t thread))
{
    DIR *threads = opendir("/proc/self/task");

    ASSERT(threads, "/proc is not mounted");
    for (struct dirent *entry; (entry = readdir(threads));) {
        pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

        if (thread && thread != gettid())
            visit(thread);
    }
    closedir(threads);
}

/* A thread that does something to all the others, every millisecond or so. */
struct disturber {
    void (*disturb)(pid_t thread);
    pthread_t thread;
    atomic_bool stops;
};

static void *keep_disturbing(void *self)
{
    struct disturber *disturber = self;

    while (!disturber->stops) {
        for_each_other_thread(disturber->disturb);
        usleep(1000);
    }
    return NULL;
}

static void start(struct disturber *disturber)
{
    ck_assert_int_eq(pthread_create(&disturber->thread, NULL, keep_disturbing, disturber), 0);
}

static void stop(struct disturber *disturber)
{
    disturber->stops = true;
    pthread_join(disturber->thread, NULL);
}

static void move_to_any_cpu(pid_t thread)
{
    cpu_set_t one = {0};

    CPU_SET(random() % HARTS, &one);
    sched_setaffinity(thread, sizeof one, &one); /* it may have ended */
}

/* Each round's code is written on one hart and run on the others. */
TEST(threads_migrate_as_they_compile_and_execute)
{
    enum { ROUNDS = 4, MOVES_EACH = 25 };
    struct disturber mover = {move_to_any_cpu};

    ck_assert_str_eq(run_undisturbed(), "rvv");
    start(&mover);
    for (int round = 0; round < ROUNDS; round++) {
        rvg_program *program = compile_layer(1 + round);

        for (int moves = 0; moves < MOVES_EACH;) {
            int cpu = sched_getcpu();

            ASSERT(gives_the_same_bits(program), "after %d moves on %d threads", moves, 1 + round);
            moves += sched_getcpu() != cpu;
        }
        rvg_program_destroy(program);
    }
    stop(&mover);
}

static rvg_program *handlers_program;
static atomic_int signals_in_kernels, faults_in_handlers;

/* It runs a kernel of its own, which overwrites the vector registers, their type and their length.
 */
static void on_signal(int signal, siginfo_t *info, void *context)
{
    void *pc;
    struct dl_find_object object;
    _Alignas(RVG_ALIGNMENT) char scratchpad[1 << 16];
    float y[WIDTH];

    (void)signal, (void)info;
    memcpy(&pc, &((ucontext_t *)context)->uc_mcontext, sizeof pc); /* it comes first on RISC-V */
    signals_in_kernels += _dl_find_object(pc, &object) != 0; /* no file holds generated code */
    faults_in_handlers +=
        rvg_program_query(handlers_program)->scratchpad_bytes > sizeof scratchpad ||
        rvg_program_execute(handlers_program, (const void *[]){x}, (void *[]){y}, scratchpad) !=
            RVG_OK ||
        fabsf(y[WIDTH - 1] - tanhf(x[0][WIDTH - 1])) > 1e-6;
}

static void send_signal(pid_t thread)
{
    tgkill(getpid(), thread, SIGUSR1);
}

/* Without SA_RESTART, the signals also interrupt the threads' waits. */
TEST_LOOP(signals_arrive_in_the_middle_of_kernels, 2)
{
    enum { WANTED = 100 };
    const struct sigaction action = {.sa_sigaction = on_signal, .sa_flags = SA_SIGINFO};
    struct disturber sender = {send_signal};

    ck_assert_str_eq(run_undisturbed(), "rvv");
    rvg_program *program = compile_layer(_i ? HARTS - 1 : 1);

    handlers_program = compile("x : f32[40]; y = Tanh x", 1);
    ck_assert_int_eq(sigaction(SIGUSR1, &action, NULL), 0);
    start(&sender);
    while (signals_in_kernels < WANTED)
        ASSERT(gives_the_same_bits(program), "after %d signals", (int)signals_in_kernels);
    stop(&sender);
    ck_assert_int_eq(faults_in_handlers, 0);
    rvg_program_destroy(handlers_program);
    rvg_program_destroy(program);
}

static atomic_bool has_forked_enough;

static void *keep_executing(void *program)
{
    while (!has_forked_enough)
        ASSERT(gives_the_same_bits(program), "in the parent");
    return NULL;
}

TEST(a_child_runs_inherited_and_new_code_while_its_parent_works)
{
    enum { CHILDREN = 4 };
    pthread_t worker;

    ck_assert_str_eq(run_undisturbed(), "rvv");
    rvg_program *program = compile_layer(2);

    ck_assert_int_eq(pthread_create(&worker, NULL, keep_executing, program), 0);
    for (int i = 0; i < CHILDREN; i++) {
        int ending;
        pid_t child = fork();

        if (child == 0)
            _exit(!gives_the_same_bits(program) || !gives_the_same_bits(compile_layer(2)));
        ck_assert_int_eq(waitpid(child, &ending, 0), child);
        ck_assert_int_eq(ending, 0);
    }
    has_forked_enough = true;
    pthread_join(worker, NULL);
    rvg_program_destroy(program);
}

static cpu_set_t chosen_cpus;
static int threads_seen;

static void assert_on_chosen_cpus(pid_t thread)
{
    cpu_set_t cpus;

    ck_assert_int_eq(sched_getaffinity(thread, sizeof cpus, &cpus), 0);
    ck_assert(CPU_EQUAL(&cpus, &chosen_cpus));
    threads_seen++;
}

/* On a K1, the first context pins this thread for its test of the matrix instructions. */
TEST_LOOP(a_context_keeps_to_the_callers_cpus, HARTS)
{
    for (int cpu = _i; cpu < HARTS; cpu++)
        CPU_SET(cpu, &chosen_cpus);
    ck_assert_int_eq(sched_setaffinity(0, sizeof chosen_cpus, &chosen_cpus), 0);
    ck_assert_str_eq(run_undisturbed(), "rvv");
    rvg_program *program = compile_layer(0);

    ck_assert(gives_the_same_bits(program));
    assert_on_chosen_cpus(gettid());
    for_each_other_thread(assert_on_chosen_cpus);
    ck_assert_int_eq(threads_seen, HARTS - _i);
    rvg_program_destroy(program);
}

/* A thread cannot give V up, so this shows only in the programs that it starts. */
TEST(a_process_without_v_gets_portable_kernels)
{
    char text[256] = "";

    ck_assert_int_eq(prctl(SET_VECTOR_CONTROL, VECTOR_OFF_AFTER_EXEC | VECTOR_INHERITED, 0, 0, 0),
                     0);
    FILE *output = popen("rvgraph support | head -n 2", "r");

    ck_assert(output && fread(text, 1, sizeof text - 1, output) > 0);
    pclose(output);
    ck_assert_str_eq(text, "target generic\nportable kernels, because the system has turned the "
                           "vector unit off for this process\n");
    ck_assert_str_eq(run_undisturbed(), "rvv");
}

/* As under systemd's MemoryDenyWriteExecute. */
TEST(a_process_without_executable_memory_gets_portable_kernels)
{
    ck_assert_int_eq(prctl(SET_MDWE, MDWE_REFUSE_EXEC_GAIN, 0, 0, 0), 0);
    ck_assert_str_eq(run_undisturbed(), "generic");
}

/* As under Linux 6.1, or an older container's filter. */
TEST(without_hwprobe_the_core_is_read_from_cpuinfo)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, HWPROBE_CALL, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    const struct system_report with = system_report_read();
    const char *why_generic;

    ck_assert_int_eq(
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){COUNT_OF(rules), rules}),
        0);
    const struct system_report without = system_report_read();
    const struct target target = target_detect(&why_generic);

    ck_assert(with.extensions & HWPROBE_V && !without.extensions);
    ck_assert_uint_eq(without.vendor_id, with.vendor_id);
    ck_assert_uint_eq(without.architecture_id, with.architecture_id);
    ck_assert_int_eq(target.extensions,
                     strcmp(target_core(&target)->name, "x60") ? 0 : EXTENSION_ZVFH);
    ck_assert_str_eq(run_undisturbed(), "rvv");
}
