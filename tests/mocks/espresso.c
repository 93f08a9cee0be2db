/* Stands in for Espresso: the documented calls, which abort on a wrong handle, value, order or release.
 *
 * MOCK_LOG      gets a line for each compile: the MIL's path, the cache's, the mask, the options
 * MOCK_FAULT    what goes wrong (see compile), for each MIL that holds the text MOCK_MATCH
 * MOCK_ONCE     a file that the first fault creates; there is no second
 * MOCK_STRIDES  "elements" or "dense", for descriptors; "crash" aborts in them
 * -DBARE leaves out the optional symbols, and -DNO_COMPILE a required one.
 */
#include <dirent.h>
#include <fcntl.h>
#include <libgen.h>
#include "mock.h"

/* The upper half is set, since a caller must not rely on it. */
#define STATUS(code) (0x7700000000ull | (code))

enum kind { CONFIG, COMPILER, OPTIONS, LIBRARY, FUNCTION, LOAD_OPTIONS, OPERATION, STREAM, KINDS };
typedef struct { int live; } handle;

static handle handles[KINDS];
static char cache[4096], model[1 << 16], custom[256], segmenter[16];
static const char *last_error, *folder;
static uint64_t mask;
static int forced;

static void check(handle *given, enum kind of) { NEED(given == &handles[of] && given->live); last_error = NULL; }

static uint64_t create(handle **out, enum kind of) {
    NEED(out && !*out && !handles[of].live);
    handles[of].live = 1;
    *out = &handles[of];
    return STATUS(0);
}

static uint64_t release(handle **given, enum kind of) {
    check(*given, of);
    for (int later = of + 1; later < KINDS; later++) NEED(!handles[later].live);
    (*given)->live = 0;
    *given = NULL;
    return STATUS(0);
}

__attribute__((destructor)) static void all_released(void) {
    /* An exit code, since a signal this late is forgiven. */
    if (!fault("exit")) for (int of = 0; of < KINDS; of++) if (handles[of].live) _exit(70);
    if (fault("late crash")) raise(SIGSEGV);
}

__attribute__((constructor)) static void on_load(void) { if (is("MOCK_FAULT", "load")) abort(); }

uint64_t e5rt_e5_compiler_config_options_create(handle **out) { return create(out, CONFIG); }
uint64_t e5rt_e5_compiler_options_create(handle **out) { return create(out, OPTIONS); }
uint64_t e5rt_e5_compiler_config_options_release(handle **given) { return release(given, CONFIG); }
uint64_t e5rt_e5_compiler_release(handle **given) { return release(given, COMPILER); }
uint64_t e5rt_e5_compiler_options_release(handle **given) { return release(given, OPTIONS); }
uint64_t e5rt_program_library_release(handle **given) { return release(given, LIBRARY); }

uint64_t e5rt_e5_compiler_config_options_set_cache_bundle_location(handle *config, const char *place) {
    check(config, CONFIG);
    DIR *listing = opendir(place);
    int entries = 0;
    NEED(listing && place[0] == '/');
    while (readdir(listing)) entries++;
    closedir(listing);
    NEED(entries == 2);
    snprintf(cache, sizeof cache, "%s", place);
    return STATUS(0);
}

uint64_t e5rt_e5_compiler_create_with_config(handle **out, handle *config) {
    check(config, CONFIG);
    NEED(cache[0]);
    return create(out, COMPILER);
}

uint64_t e5rt_e5_compiler_options_set_compute_device_types_mask(handle *options, uint64_t value) {
    check(options, OPTIONS);
    NEED(value >= 1 && value <= 7);
    mask = value;
    return STATUS(0);
}

#ifndef NO_COMPILE
static int is_faulty(void) {
    if (!*setting("MOCK_FAULT") || !strstr(model, setting("MOCK_MATCH"))) return 0;
    return !getenv("MOCK_ONCE") || open(getenv("MOCK_ONCE"), O_CREAT | O_EXCL, 0600) >= 0;
}

uint64_t e5rt_e5_compiler_compile(handle *compiler, const char *path, handle *options, handle **out) {
    check(compiler, COMPILER);
    check(options, OPTIONS);
    FILE *file = fopen(path, "r"), *log = fopen(setting("MOCK_LOG"), "a");
    NEED(mask && file && log && fread(model, 1, sizeof model - 1, file));
    fprintf(log, "%s\t%s\t%d\t%d\t%s\t%s\t%d\n", path, cache, (int)mask, forced, segmenter, custom, (int)getpid());
    fclose(log);
    puts("{\"noise\": \"on stdout\"}");
    fflush(stdout);
    fputs("mock: compiling \xff\x1b[2J\n", stderr);
    const char *fault = is_faulty() ? setting("MOCK_FAULT") : "";
    parse(model);
    folder = dirname(strdup(path));
    if (strcmp(fault, "empty")) copy_bundle(path, cache);
    if (!strcmp(fault, "junk")) NEED(!system("for f in \"$CACHE\"/*/*/*/*/*/*.e5; do echo junk >\"$f\"; done"));
    if (!strcmp(fault, "leak")) {
        NEED(!system("for d in \"$CACHE\"/*/*/*/*/*/; do echo \"built in $HOME/x\" >\"$d/log\"; done"));
        fprintf(stderr, "for %s in %s\n", setting("LOGNAME"), setting("HOME"));
    }
    if (!strcmp(fault, "crash")) raise(SIGSEGV);
    if (!strcmp(fault, "exit")) exit(0);
    if (!strcmp(fault, "flood")) for (;; usleep(1000)) printf("%4000s\n", "more");
    if (!strcmp(fault, "hang")) for (;;) pause();
    if (!strcmp(fault, "refuse") || (!strcmp(fault, "virtual") && mask == 4)) {
        last_error = "no such shape \x1b[31m";
        return STATUS(11);
    }
    return create(out, LIBRARY);
}
#endif

#ifndef BARE
const char *e5rt_get_last_error_message(void) { return last_error; }
const char *e5rt_error_code_get_string(void) { abort(); }

uint64_t e5rt_e5_compiler_options_set_force_recompilation(handle *options, int value) {
    check(options, OPTIONS);
    forced = value;
    return STATUS(0);
}

uint64_t e5rt_e5_compiler_options_set_segmenter(handle *options, const char *name) {
    check(options, OPTIONS);
    snprintf(segmenter, sizeof segmenter, "%s", name);
    return STATUS(0);
}

uint64_t e5rt_e5_compiler_options_set_custom_ane_compiler_options(handle *options, const char *text) {
    check(options, OPTIONS);
    snprintf(custom, sizeof custom, "%s", text);
    return STATUS(0);
}

uint64_t e5rt_program_library_retain_program_function(handle *library, const char *name, handle **out) {
    check(library, LIBRARY);
    NEED(!strcmp(name, "main"));
    return create(out, FUNCTION);
}

uint64_t e5rt_program_function_release(handle **given) { return release(given, FUNCTION); }

static uint64_t describe(handle *function, tensor *found, tensor **out) {
    check(function, FUNCTION);
    NEED((*out = found) && !is("MOCK_STRIDES", "crash"));
    return STATUS(0);
}

uint64_t e5rt_program_function_retain_input_tensor_desc(handle *function, const char *name, tensor **out) {
    return describe(function, named(name)->is_input ? named(name) : NULL, out);
}

uint64_t e5rt_program_function_retain_output_tensor_desc(handle *function, const char *name, tensor **out) {
    return describe(function, named(name)->is_output ? named(name) : NULL, out);
}

/* The synthetic bundles are padded, so descriptors are. The ports of a loaded operation are dense. */
static uint64_t row_bytes(tensor *given) {
    int is_dense = handles[OPERATION].live ? !fault("padded") : is("MOCK_STRIDES", "dense");
    return is_dense ? 2 * given->shape[W] : padded_row(given);
}

static uint64_t give(uint64_t *out, uint64_t value) {
    *out = value;
    return STATUS(0);
}

uint64_t e5rt_tensor_desc_get_rank(tensor *given, uint64_t *out) { return give(out, given->rank); }
uint64_t e5rt_tensor_desc_get_size(tensor *given, uint64_t *out) { return give(out, given->count / given->shape[W] * row_bytes(given)); }

uint64_t e5rt_tensor_desc_get_dimension_length(tensor *given, uint64_t axis, uint64_t *out) {
    NEED(given->rank == 2 && axis < 2);
    return give(out, given->shape[H + axis]);
}

uint64_t e5rt_tensor_desc_get_dimension_stride(tensor *given, uint64_t axis, uint64_t *out) {
    NEED(given->rank == 2 && axis < 2);
    return give(out, (axis ? 2 : row_bytes(given)) / (is("MOCK_STRIDES", "elements") ? 2 : 1));
}

#include "streams.h"
#endif
