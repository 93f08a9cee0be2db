/* What the stand-ins share: their settings, and an evaluator for MIL of fp16 with one operation a line.
 *
 * MOCK_FAULT    what goes wrong; each stand-in lists its own
 * MOCK_BUNDLES  a corpus; a compile copies the bundle of the case whose model.mil has the same text
 */
#include <math.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEED(test) do { if (!(test)) { fprintf(stderr, "mock: wrong use: %s\n", #test); abort(); } } while (0)
#define SAME(one, other) (!strcmp(one, other))

static const char *setting(const char *name) { return getenv(name) ? getenv(name) : ""; }
static int is(const char *name, const char *value) { return SAME(setting(name), value); }
static int fault(const char *name) { return is("MOCK_FAULT", name); }

static void copy_bundle(const char *mil, const char *cache) {
    setenv("MIL", mil, 1);
    setenv("CACHE", cache, 1);
    NEED(!system("for case in \"$MOCK_BUNDLES\"/*/; do cmp -s \"$case/model.mil\" \"$MIL\" &&"
                 " exec cp -R \"$case\"com.apple.e5rt.e5bundlecache \"$CACHE\"; done; exit 1"));
    /* The sticky bit stands for APFS's purgeable mark, which a rename keeps and a copy of the bytes does not. */
    NEED(!system("find \"$CACHE\" -type f -exec chmod +t {} +"));
}

static float from_half(uint16_t bits) {
    int exponent = bits >> 10 & 31;
    NEED(exponent < 31);
    return (bits >> 15 ? -1 : 1) * ldexpf((bits & 1023) + (exponent ? 1024 : 0), (exponent ? exponent : 1) - 25);
}

static uint16_t to_half(float value) {
    int exponent = fabsf(value) < 0x1p-14 ? -14 : ilogbf(value);
    long bits = (exponent + 14L) * 1024 + lrintf(ldexpf(fabsf(value), 10 - exponent));
    return (value < 0) << 15 | (bits < 0x7c00 ? bits : 0x7c00);
}

enum { N, C, H, W };
typedef struct {
    char name[64], *line;
    int rank, is_input, is_output, is_state;
    long shape[4], count; /* the shape has leading ones */
    float *values;
} tensor;

static tensor tensors[256];
static int tensor_count;

static tensor *named(const char *name) {
    size_t length = strcspn(name, ",)@");
    for (tensor *t = tensors; t < tensors + tensor_count; t++)
        if (strlen(t->name) == length && !strncmp(t->name, name, length)) return t;
    return NULL;
}

/* `at` is the start of a type. */
static tensor *declare(char *at) {
    tensor *t = memset(&tensors[tensor_count++], 0, sizeof *t);
    long extents[4];
    if (!strncmp(at, "tensor<", 7))
        for (at = strchr(at, '['); *at != ']';) extents[t->rank++] = strtol(at + 1, &at, 10);
    t->count = 1;
    for (int axis = 0; axis < 4; axis++) t->count *= t->shape[axis] = axis < 4 - t->rank ? 1 : extents[axis - 4 + t->rank];
    sscanf(strchr(at, ' '), " %63[^ ,)]", t->name);
    t->values = calloc(t->count + 1, sizeof(float));
    return t;
}

static void parse(const char *text) {
    char *rest = strdup(strstr(text, "func ")), *line = strsep(&rest, "\n");
    tensor_count = 0;
    while ((line = strstr(line + 1, "tensor<"))) {
        tensor *t = declare(line);
        t->is_input = 1, t->is_state = !strncmp(line - 6, "state<", 6);
    }
    while (!strstr(line = strsep(&rest, "\n"), "} -> (")) {
        /* A write_state declares nothing, so it is kept as a scalar with a name of its own. */
        declare(strstr(line, " write_state(") ? "fp16 written " : line + strspn(line, " "))->line = line;
    }
    for (line = strchr(line, '('); line; line = strchr(line + 1, ' ')) named(line + 1)->is_output = 1;
}

static tensor *argument(tensor *t, const char *key) {
    char first[32], later[32];
    snprintf(first, sizeof first, "(%s = ", key);
    snprintf(later, sizeof later, " %s = ", key);
    char *at = strstr(strchr(t->line, '('), first);
    return named((at ? at : strstr(strchr(t->line, '('), later)) + strlen(first));
}

static void constant(tensor *t, const char *folder) {
    char name[256], path[4096], *blob = strstr(t->line, "@model_path/"), *literal = strrchr(t->line, '(');
    if (!blob) { /* of an inline constant, only the first number is ever needed */
        t->values[0] = atof(literal + strspn(literal, "(["));
        return;
    }
    sscanf(blob, "@model_path/%255[^\"]", name);
    snprintf(path, sizeof path, "%s/%s", folder, name);
    FILE *file = fopen(path, "rb");
    uint16_t bits;
    NEED(file && !fseek(file, atol(literal + 1) + 64, SEEK_SET));
    for (long i = 0; i < t->count && fread(&bits, 2, 1, file); i++) t->values[i] = from_half(bits);
    fclose(file);
}

/* Element `i` of a convolution with `same` padding. */
static float convolve(tensor *t, long i) {
    tensor *x = argument(t, "x"), *w = argument(t, "weight");
    long stride = argument(t, "strides")->values[0], k = w->shape[H], height = x->shape[H], width = x->shape[W];
    long column = i % t->shape[W], row = i / t->shape[W] % t->shape[H], out = i / t->shape[W] / t->shape[H];
    long group = out / (t->shape[C] / (long)argument(t, "groups")->values[0]);
    long top = fmax((t->shape[H] - 1) * stride + k - height, 0) / 2, left = fmax((t->shape[W] - 1) * stride + k - width, 0) / 2;
    float sum = 0;
    for (long c = 0; c < w->shape[C]; c++)
        for (long tap = 0; tap < k * k; tap++) {
            long y = row * stride + tap / k - top, z = column * stride + tap % k - left;
            if (y >= 0 && y < height && z >= 0 && z < width)
                sum += x->values[((group * w->shape[C] + c) * height + y) * width + z] * w->values[(out * w->shape[C] + c) * k * k + tap];
        }
    return sum;
}

static float element(tensor *t, const char *kind, long i) {
    float *x = argument(t, "x")->values, sum = 0;
    long width = t->shape[W];
    if (SAME(kind, "matmul") || SAME(kind, "linear")) {
        tensor *w = argument(t, SAME(kind, "linear") ? "weight" : "y");
        for (long k = 0, inner = w->shape[W]; k < inner; k++) sum += x[i / width * inner + k] * w->values[i % width * inner + k];
        return sum + (SAME(kind, "linear") ? argument(t, "bias")->values[i % width] : 0);
    }
    if (SAME(kind, "softmax")) {
        for (long k = 0; k < width; k++) sum += expf(x[i - i % width + k]);
        return expf(x[i]) / sum;
    }
    if (SAME(kind, "conv")) return convolve(t, i);
    if (SAME(kind, "relu")) return fmaxf(x[i], 0);
    if (SAME(kind, "tanh")) return tanhf(x[i]);
    if (SAME(kind, "sigmoid")) return (1 + tanhf(x[i] / 2)) / 2;
    if (SAME(kind, "abs")) return fabsf(x[i]);
    float y = argument(t, "y")->values[i % argument(t, "y")->count];
    NEED(SAME(kind, "add") || SAME(kind, "sub") || SAME(kind, "mul"));
    return SAME(kind, "add") ? x[i] + y : SAME(kind, "sub") ? x[i] - y : x[i] * y;
}

static void evaluate(const char *folder) {
    char kind[32];
    for (tensor *t = tensors; t < tensors + tensor_count; t++) {
        if (t->is_input) continue;
        sscanf(strstr(t->line, " = "), " = %31[^(]", kind);
        if (SAME(t->name, "written")) memcpy(argument(t, "input")->values, argument(t, "data")->values, argument(t, "data")->count * sizeof(float));
        else if (SAME(kind, "read_state")) memcpy(t->values, argument(t, "input")->values, t->count * sizeof(float));
        else if (SAME(kind, "const")) constant(t, folder);
        else for (long i = 0; i < t->count; i++) t->values[i] = from_half(to_half(element(t, kind, i)));
    }
}

static long padded_row(tensor *t) { return (2 * t->shape[W] + 63) / 64 * 64; }

/* Between a tensor and a buffer whose rows lie `row` bytes apart. The faults: "lazy" writes no last element,
 * "stale" writes only in the first run, and "wrong" writes each element one place early. */
static void transfer(tensor *t, char *buffer, long row, int earlier_runs) {
    for (long i = 0; i < t->count; i++) {
        uint16_t *at = (uint16_t *)(buffer + i / t->shape[W] * row) + i % t->shape[W];
        if (t->is_input) t->values[i] = from_half(*at);
        else if (!(fault("lazy") && i == t->count - 1) && !(fault("stale") && earlier_runs))
            *at = to_half(t->values[(i + fault("wrong")) % t->count]);
    }
}
