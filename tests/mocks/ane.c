/* Stands in for the Objective-C runtime, Foundation and AppleNeuralEngine. It aborts on an unknown selector,
 * on an argument of the wrong class, and in each of the three traps of the in-memory model.
 *
 * MOCK_TEMPORARY  what NSTemporaryDirectory returns
 * MOCK_FAULT      "refuse", "crash" or "hang" in a compile; "old" takes a method away
 */
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define NEED(test) do { if (!(test)) { fprintf(stderr, "mock: wrong use: %s\n", #test); abort(); } } while (0)
#define SAME(one, other) (!strcmp(one, other))
#define IS(item, class) ((item) && SAME((item)->kind, class))
#define ON(class, name) (IS(self, class) && SAME(selector, name))
#define ON_CLASS(class, name) (IS(self, "class") && SAME(self->bytes, class) && SAME(selector, name))
#define IDENTIFIER "AB12_CD34_EF56"
#define YES ((id)1)
/* Only the low byte of a BOOL counts. */
#define NO ((id)0x100)

typedef struct object {
    const char *kind;
    char *bytes;
    size_t length;
    struct object *keys[16], *values[16];
} *id;

static const char *ane_classes[] = {
    "_ANEInMemoryModelDescriptor", "_ANEInMemoryModel", "_ANEClient", "_ANEChainingRequest", "_ANESharedEvents",
    "_ANEPerformanceStats", "_ANEUnheardOf",
};
enum { CLASSES = sizeof ane_classes / sizeof *ane_classes };
static int has_pool, state;

static int fault(const char *name) { return getenv("MOCK_FAULT") && SAME(getenv("MOCK_FAULT"), name); }

static id make(const char *kind, const void *bytes, size_t length) {
    id made = calloc(1, sizeof *made);
    *made = (struct object){kind, memcpy(calloc(1, length + 1), bytes, length), length, {0}, {0}};
    return made;
}

static id named(const char *kind, const char *text) { return make(kind, text, strlen(text)); }

static id number(long value) {
    char text[32];
    snprintf(text, sizeof text, "%ld", value);
    return named("NSNumber", text);
}

static id put(id collection, id key, id value) {
    NEED(value && collection->length < 16);
    collection->keys[collection->length] = key;
    collection->values[collection->length++] = value;
    return collection;
}

static id set(id dictionary, const char *key, id value) {
    return put(dictionary ? dictionary : named("NSDictionary", ""), named("NSString", key), value);
}

static id get(id dictionary, const char *key) {
    NEED(IS(dictionary, "NSDictionary"));
    for (size_t i = 0; i < dictionary->length; i++) if (SAME(dictionary->keys[i]->bytes, key)) return dictionary->values[i];
    return NULL;
}

static id list_of(id item) { return put(named("NSArray", ""), NULL, item); }

static void need_staged(const char *name, id data) {
    char path[4096], *found = malloc(data->length + 1);
    snprintf(path, sizeof path, "%s/" IDENTIFIER "/%s", getenv("MOCK_TEMPORARY"), name);
    FILE *file = fopen(path, "rb");
    NEED(file && fread(found, 1, data->length + 1, file) == data->length && !memcmp(found, data->bytes, data->length));
    fclose(file);
}

/* A port from the last extent of its declaration in the MIL. */
static id port(id text, const char *name, const char *declaration) {
    const char *at = strstr(text->bytes, declaration);
    while (*at != ' ') at--;
    long width = atol(at);
    id made = set(set(NULL, "Name", named("NSString", name)), "Width", number(width));
    return list_of(set(set(made, "Type", named("NSString", "16")), "RowStride", number((2 * width + 63) / 64 * 64)));
}

static id compile(id model, id options, id *error) {
    id text = model->values[0], weights = model->values[1];
    NEED(IS(options, "NSDictionary") && !options->length && !*error && state++ == 0);
    need_staged("model.mil", text);
    NEED(weights->length == !!strstr(text->bytes, "BLOBFILE"));
    for (size_t i = 0; i < weights->length; i++) {
        id offset = get(weights->values[i], "offset"), data = get(weights->values[i], "data");
        NEED(IS(offset, "NSNumber") && SAME(offset->bytes, "0") && IS(data, "NSData"));
        NEED(!strncmp(weights->keys[i]->bytes, "@model_path/", 12) && strstr(text->bytes, weights->keys[i]->bytes));
        need_staged(weights->keys[i]->bytes + 12, data);
    }
    if (fault("crash")) raise(SIGSEGV);
    while (fault("hang")) pause();
    if (fault("refuse")) *error = named("NSError", "InvalidMILProgram");
    return *error ? NO : YES;
}

id objc_msgSend(id self, const char *selector, id a, id b, id c) {
    NEED(has_pool);
    if (!self) return NULL;
    if (ON_CLASS("NSData", "dataWithBytes:length:")) return make("NSData", a, (size_t)b);
    if (ON_CLASS("NSString", "stringWithUTF8String:")) return named("NSString", (char *)a);
    if (ON_CLASS("NSNumber", "numberWithInteger:")) return number((long)a);
    if (ON_CLASS("NSMutableDictionary", "dictionary")) return named("NSDictionary", "");
    if (SAME(selector, "isKindOfClass:")) return IS(self, a->bytes) ? YES : NO;
    if (SAME(selector, "description")) return named("NSString", self->bytes);
    if (ON("NSString", "UTF8String")) return (id)self->bytes;
    if (ON("NSArray", "count")) return (id)self->length;
    if (ON("NSArray", "objectAtIndex:")) return self->values[(size_t)a];
    if (ON("NSDictionary", "setObject:forKey:") && IS(b, "NSString")) return put(self, b, a);
    if (ON("NSDictionary", "objectForKey:")) return get(self, a->bytes);
    if (ON("NSDictionary", "allKeys")) {
        id keys = named("NSArray", "");
        for (size_t i = 0; i < self->length; i++) put(keys, NULL, self->keys[i]);
        return keys;
    }
    if (ON_CLASS("_ANEInMemoryModelDescriptor", "modelWithMILText:weights:optionsPlist:")) {
        NEED(IS(a, "NSData") && IS(b, "NSDictionary") && !c);
        return put(put(named("descriptor", ""), NULL, a), NULL, b);
    }
    if (ON_CLASS("_ANEInMemoryModel", "inMemoryModelWithDescriptor:") && IS(a, "descriptor"))
        return put(put(named("model", ""), NULL, a->values[0]), NULL, a->values[1]);
    if (ON("model", "hexStringIdentifier")) return named("NSString", IDENTIFIER);
    if (ON("model", "modelAttributes") && state == 2) {
        id network = set(NULL, "LiveInputList", port(self->values[0], "a", "]> a"));
        return set(NULL, "NetworkStatusList", list_of(set(network, "LiveOutputList", port(self->values[0], "r", "]> r ="))));
    }
    NEED((uint32_t)(uintptr_t)a == 21);
    if (ON("model", "compileWithQoS:options:error:")) return compile(self, b, (id *)c);
    if (ON("model", "loadWithQoS:options:error:") && IS(b, "NSDictionary") && state++ == 1) return YES;
    NEED(ON("model", "unloadWithQoS:error:") && !*(id *)b && state == 2);
    state = 0;
    return YES;
}

id objc_getClass(const char *name) {
    for (int i = 0; i < CLASSES; i++) if (SAME(name, ane_classes[i])) return named("class", name);
    return strncmp(name, "NS", 2) ? NULL : named("class", name);
}

const char **objc_copyClassNamesForImage(const char *image, unsigned *count) {
    NEED(SAME(image, "mock"));
    *count = CLASSES;
    return ane_classes;
}

void *objc_autoreleasePoolPush(void) { has_pool = 1; return &has_pool; }
const char *sel_registerName(const char *name) { return strdup(name); }
const char *class_getImageName(id class) { NEED(IS(class, "class")); return "mock"; }
id class_getClassMethod(id class, const char *name) { return strstr(name, "WithMIL") || strstr(name, "WithDesc") ? class : NULL; }
id NSTemporaryDirectory(void) { return named("NSString", getenv("MOCK_TEMPORARY")); }

id class_getInstanceMethod(id class, const char *name) {
    return class_getClassMethod(class, name) || (fault("old") && SAME(name, "modelAttributes")) ? NULL : class;
}
