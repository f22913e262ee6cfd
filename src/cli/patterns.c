#include <string.h>

#include "commands.h"
#include "output.h"
#include "session.h"

static void print_rule(const rvg_rule_info *rule)
{
    print_plain(stdout, rule->name);
    printf("  (%s", rule->kind);
    if (strcmp(rule->kind, "pass") != 0) {
        printf(", priority %d, ", rule->priority);
        print_plain(stdout, rule->source);
        printf(":%d", rule->line);
    }
    printf("%s)\n    ", rule->enabled ? "" : ", disabled");
    print_plain(stdout, rule->text);
    putchar('\n');
}

static rvg_status list_rules(struct session *session)
{
    const rvg_rule_info *rules;
    size_t count;

    RVG_TRY(rvg_context_rules(session->context, &rules, &count));
    for (size_t i = 0; i < count; i++)
        print_rule(&rules[i]);
    return RVG_OK;
}

static rvg_status check_file(struct session *session)
{
    const char *path = session->options->operand;
    const rvg_rule_info *rules;
    size_t count, added = 0;

    RVG_TRY(rvg_context_add_patterns(session->context, path));
    RVG_TRY(rvg_context_rules(session->context, &rules, &count));
    for (size_t i = 0; i < count; i++)
        if (strcmp(rules[i].source, path) == 0) {
            print_rule(&rules[i]);
            added++;
        }
    printf("%zu %s valid\n", added, added == 1 ? "rule is" : "rules are");
    return RVG_OK;
}

static rvg_status suggest_for_graph(struct session *session, void *user)
{
    (void)user;
    return rvg_suggest_patterns(session->context, session->graph, stdout);
}

static rvg_status suggest_rules(struct session *session)
{
    const char *path = session->options->operand;

    if (is_compiled(path))
        return RVG_FAIL(RVG_INVALID, "%s is compiled, so no rule can change it; use its model",
                        path);
    return session_import(session, UNSIZED_IS_REFUSED, suggest_for_graph);
}

const struct command patterns_list_command = {
    "patterns list",
    NULL,
    SHARED_OPTIONS,
    "List the fusion rules",
    "They are in the order that they are tried, each with its file and line. The rewrites that "
    "are\n"
    "written in C follow, as passes.",
    list_rules,
};

const struct command patterns_check_command = {
    "patterns check",
    "FILE",
    SHARED_OPTIONS,
    "Check a file of rules",
    "An error gives file:line:column. Both sides of each `replace` rule are evaluated, and a rule\n"
    "whose sides differ is refused with a counter-example.",
    check_file,
};

const struct command patterns_suggest_command = {
    "patterns suggest",
    "MODEL",
    SHARED_OPTIONS,
    "Print the rules that would save the most traffic",
    "Each rule joins partitions into a loop, and was tried by compiling the model with it. The\n"
    "output is a pattern file, best rule first. Its comments tell what each saves, and where.\n\n"
    "  rvgraph patterns suggest model.onnx --target rv64gcv_zvl256b > mine.yaml",
    suggest_rules,
};
