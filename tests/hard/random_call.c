/* Runs the sequences, and judges each call. TEST_SEED is the first sequence's number; with TEST_CASES=1 its
 * calls are printed. */
#include "hard/random_call.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/time.h>
#include <unistd.h>

#ifdef SANITIZED
#define SEQUENCES 2000
#else
#define SEQUENCES 10000
#endif

enum { ROUNDS = 24, CPU_SECONDS = 100 /* for one sequence, with room for instrumented builds */ };

struct scene scene;
static call_rule rules[256];
static int rule_count;
static const call_rule *running;
static long long sequence;
static bool tracing;

void register_rule(call_rule rule) {
    rules[rule_count++] = rule;
}

void fail_sequence(const char *format, ...) {
    char reason[2 * GDNN_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    ck_abort_msg("sequence %lld, %s: %s", sequence, running ? running->name : "at its end", reason);
}

/* What the header lets a failed call change. */
static int excused_effects(int effects, gdnn_status status) {
    if (status == GDNN_CALLBACK_FAILED) return effects & (GRADIENTS | BUFFERS | OUTPUTS);
    return status == GDNN_NOT_FINITE || effects & FAILURE_DISCARDS ? effects & (GRADIENTS | BUFFERS) : 0;
}

/* Returns the call's status, which for a constructor is in its context. */
static gdnn_status judge_report(const call_rule *rule, outcome result) {
    const gdnn_context *context = owner_of(result.first);
    gdnn_status status = result.status;
    if (rule->makes && !result.made) status = gdnn_error_status(context);
    REQUIRE(!rule->makes || !result.made == !!status, "there is neither a handle nor a failure");
    REQUIRE(status >= GDNN_OK && status <= GDNN_RANK_FAILED, "%d is no status", status);
    if (status && !context) return status; /* it had nowhere to report */
    const gdnn_context *stray = stray_failure(status ? context : NULL);
    REQUIRE(!stray, "gave %d, yet a context that it should leave alone says: %s", status,
            gdnn_error_message(stray));
    if (status)
        REQUIRE(gdnn_error_status(context) == status && *gdnn_error_message(context),
                "gave %d, but its context has %d: %s", status, gdnn_error_status(context),
                gdnn_error_message(context));
    return status;
}

static void run_rule(call_rule *rule) {
    running = rule;
    if (tracing) fprintf(stderr, "%s", rule->name);
    scene.allocations_left = slips() ? draw_below(12) : -1;
    const outcome result = rule->attempt();
    scene.allocations_left = -1;
    const gdnn_status status = judge_report(rule, result);
    const char *message = status ? gdnn_error_message(owner_of(result.first)) : "";
    if (tracing) fprintf(stderr, "(%p): %d %s\n", result.first, status, message);
    const int forbidden =
        observe_handles() & ~(status ? excused_effects(rule->effects, status) : rule->effects);
    REQUIRE(!forbidden, "gave %d, and had the effects %d: %s", status, forbidden, message);
    ++*(status ? &rule->failures : &rule->successes);
    adopt_handle(rule->makes, result.made, rule->makes == CONTEXTS ? result.made : owner_of(result.first));
    clear_failures();
    trim_pools();
}

static call_rule *rule_named(const char *name) {
    for (call_rule *rule = rules; rule < rules + rule_count; rule++)
        if (!strcmp(rule->name + strlen("gdnn_"), name)) return rule;
    return NULL;
}

/* A word is a function, or stands for any that makes a kind of handle. */
static call_rule *rule_for(const char *word) {
    static const char *const kinds[HANDLE_KINDS] = {
        [LEAVES] = "LEAF", [LOSSES] = "LOSS", [OPTIMIZERS] = "OPTIMIZER"};
    for (handle_kind kind = 0; kind < HANDLE_KINDS; kind++)
        while (kinds[kind] && !strcmp(kinds[kind], word)) {
            call_rule *rule = &rules[draw_below(rule_count)];
            if (rule->makes == kind) return rule;
        }
    call_rule *rule = rule_named(word);
    REQUIRE(rule, "a recipe has the unknown word %s", word);
    return rule;
}

/* Runs of calls that lead somewhere. The first few build a model, and every sequence opens with one. */
enum { OPENINGS = 6 };
static const char *const recipes[] = {
    "sequential dense append LEAF append net_create OPTIMIZER LOSS forward_many",
    "sequential LEAF append dense append LEAF append net_create OPTIMIZER LOSS predict",
    "sequential LEAF append_named batch_norm append net_create OPTIMIZER LOSS forward",
    "residual custom_layer append LEAF append net_create OPTIMIZER LOSS forward",
    "sequential lstm append LEAF append net_create OPTIMIZER LOSS net_set forward_many",
    "graph dense connect LEAF connect net_create OPTIMIZER LOSS forward_many",
    "forward loss_eval backward optimizer_step",
    "forward_many backward_many backward_many clip_gradient_norm optimizer_step",
    "OPTIMIZER predict train_step train_step",
    "OPTIMIZER LOSS predict_many train_step_many optimizer_set train_step_many",
    "net_reserve freeze train_step_many",
    "write_state forward_many read_state",
    "batch_norm layer_set layer_get",
    "cross_entropy write_class_weights loss_set train_step_many",
    "batches_create batches_set batches_get batches_shard batches_next batches_gather batches_gather_scaled",
    "OPTIMIZER distribute distributed_train_step distributed_train_step forward backward distributed_step",
    "clone blend net_create OPTIMIZER forward_many",
    "save_bytes file_open load_model load_weights net_create OPTIMIZER",
    "OPTIMIZER train_step_many save_bytes train_step file_wrap load_checkpoint train_step load_tensor",
    "save_npy_bytes load_npy_bytes load_npy",
    "tensor_wrap tensor_rebind",
    "context_create",
};

static void run_recipe(const char *recipe) {
    char word[40];
    for (int length; sscanf(recipe, "%39s%n", word, &length) == 1; recipe += length) {
        if (slips()) run_rule(&rules[draw_below(rule_count)]);
        run_rule(rule_for(word));
    }
}

static void run_sequence(void) {
    scene = (struct scene){.random_state = (uint64_t)sequence};
    scene.batch = ONE_OF(int64_t, 1, 2, 2, 3, 5);
    scene.width =
        one_in(200) ? 130 : ONE_OF(int64_t, 1, 2, 3, 4, 4, 6, 8, 17); /* 130 is updated from tiles */
    scene.rank = ONE_OF(int32_t, 2, 3, 3, 4);
    run_recipe("context_create context_create");
    scene.slip_odds = ONE_OF(int64_t, 0, 200, 50, 12);
    run_recipe(recipes[draw_below(OPENINGS)]);
    scene.slip_odds = ONE_OF(int64_t, 60, 20, 20, 6);
    for (int round = 0; round < ROUNDS; round++) {
        if (one_in(3))
            run_recipe(recipes[draw_below(COUNT(recipes))]);
        else
            run_rule(&rules[draw_below(rule_count)]);
    }
    running = NULL;
    free_handles();
    empty_scratch_folder();
    free_host_blocks();
    REQUIRE(!scene.live_blocks, "%lld blocks leaked", (long long)scene.live_blocks);
    REQUIRE(!scene.releases_owed, "%lld releases are owed", (long long)scene.releases_owed);
}

static long long setting_or(const char *name, long long otherwise) {
    const char *text = getenv(name);
    return text ? strtoll(text, NULL, 10) : otherwise;
}

static int lowest_free_descriptor(void) {
    const int descriptor = open(".", O_RDONLY);
    close(descriptor);
    return descriptor;
}

static void expect_every_outcome(void) {
    for (const call_rule *rule = rules; rule < rules + rule_count; rule++) {
        const int64_t calls = rule->successes + rule->failures;
        ck_assert_msg(rule->successes * 20 > calls, "%s succeeded in only %lld calls of %lld", rule->name,
                      (long long)rule->successes, (long long)calls);
        ck_assert_msg(rule->failures || rule->effects & NEVER_FAILS, "%s never failed", rule->name);
    }
}

TEST(random_calls_never_crash_hang_or_leak_and_a_failure_changes_nothing) {
    const long long first = setting_or("TEST_SEED", 0), count = setting_or("TEST_CASES", SEQUENCES);
    const int descriptor = lowest_free_descriptor();
    tracing = count == 1;
    make_scratch_folder();
    for (sequence = first; sequence < first + count; sequence++) {
        _mark_point("sequence", (int)sequence); /* for Check to name after a crash */
        setitimer(ITIMER_PROF, &(struct itimerval){.it_value = {CPU_SECONDS, 0}}, NULL); /* ends a hang */
        run_sequence();
    }
    remove_scratch_folder();
    ck_assert_int_eq(lowest_free_descriptor(), descriptor);
    if (count >= SEQUENCES) expect_every_outcome();
}

/* A declaration starts in the first column, and its name comes before its first parenthesis. */
TEST(each_function_in_the_header_has_a_rule) {
    FILE *header = fopen("include/gdnn.h", "r");
    ck_assert(header);
    int functions = 0;
    for (char line[200]; fgets(line, sizeof line, header);) {
        char *end = strchr(line, '('), *name = end;
        if (!end || line[0] < 'a' || line[0] > 'z') continue;
        *end = 0;
        while (name[-1] != ' ' && name[-1] != '*')
            name--;
        ck_assert_msg(rule_named(name + strlen("gdnn_")), "%s has no rule", name);
        functions++;
    }
    fclose(header);
    ck_assert_int_eq(functions, rule_count);
}
