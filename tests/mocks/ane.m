/* Stands in for AppleNeuralEngine, IOSurface and ANECompiler, on GNUstep's runtime and Foundation. An unknown
 * selector raises, and an argument of the wrong class or a call out of order aborts.
 *
 * MOCK_DAEMON  a folder with a file for each model that the daemon has cached
 * MOCK_HWX     a folder with <target>.hwx for each target that compiles
 * MOCK_FAULT   "refuse", "crash" or "hang" in a compile; "busy" or "unloadable" in a load; "uncached"; "virtual";
 *              "once" (uncached, and no second compile); "interleaved"; "no symbols" (no symbol arrays);
 *              "status", "errors" or "late" in ANECCompile's callback; or one of transfer's
 * -DOLD leaves a method out, and gives another an argument of another type.
 */
#import <Foundation/Foundation.h>
#import <objc/runtime.h>
#include <pthread.h>
#include "mock.h"

#define IS(item, kind) [(id)(item) isKindOfClass:[kind class]]
#define NUMBER(value) [NSNumber numberWithLong:(value)]
#define TEXT(value) [NSString stringWithUTF8String:(value)]
#define FILES [NSFileManager defaultManager]
#define UNDER(folder, name) [(folder) stringByAppendingPathComponent:(name)]

static BOOL fail(NSError **error, NSString *why) {
    NSDictionary *details = [NSDictionary dictionaryWithObject:why forKey:NSLocalizedDescriptionKey];
    *error = [NSError errorWithDomain:@"mock" code:1 userInfo:details];
    return NO;
}

/* It first writes the process's id to the file MOCK_PID. */
static void hang_if_asked(void) {
    if (!fault("hang")) return;
    if (getenv("MOCK_PID")) NEED([[NUMBER(getpid()) description] writeToFile:TEXT(setting("MOCK_PID")) atomically:YES]);
    for (;;) pause();
}

void *_NSConcreteGlobalBlock[32];
typedef struct block {
    void *isa;
    int flags, reserved;
    void *invoke;
    struct { unsigned long reserved, size; const char *signature; } *descriptor;
} block;

static void check_block(block *given, const char *signature) {
    NEED(given && given->isa == _NSConcreteGlobalBlock && given->flags & 1 << 28 && given->descriptor->size == sizeof *given);
    NEED(SAME(given->descriptor->signature, signature));
}

/* IOSurface. The keys' texts are not Apple's, so that only reading the exported pointers works. */
NSString *kIOSurfaceWidth = @"w", *kIOSurfaceHeight = @"h", *kIOSurfaceBytesPerRow = @"r", *kIOSurfaceAllocSize = @"s",
         *kIOSurfaceBytesPerElement = @"e", *kIOSurfacePixelFormat = @"f";
typedef struct { long size; int lock; char *memory; } surface;

static long number_for(NSDictionary *dictionary, NSString *key) {
    NEED(IS([dictionary objectForKey:key], NSNumber));
    return [[dictionary objectForKey:key] longValue];
}

surface *IOSurfaceCreate(NSDictionary *keys) {
    surface *made = calloc(1, sizeof *made);
    made->memory = calloc(1, made->size = number_for(keys, @"s"));
    NEED([keys count] == 6 && number_for(keys, @"w") == made->size && number_for(keys, @"r") == made->size);
    NEED(number_for(keys, @"h") == 1 && number_for(keys, @"e") == 1 && number_for(keys, @"f") == 0);
    return made;
}

int IOSurfaceLock(surface *s, uint32_t mode, void *seed) { NEED(!s->lock && mode < 2 && !seed); s->lock = 1 + mode; return 0; }
int IOSurfaceUnlock(surface *s, uint32_t mode, void *seed) { NEED(s->lock == 1 + mode && !seed); return s->lock = 0; }
void *IOSurfaceGetBaseAddress(surface *s) { NEED(s->lock); return s->memory; }

@interface _ANEIOSurfaceObject : NSObject { @public surface *held; } @end
@implementation _ANEIOSurfaceObject
+ (id)objectWithIOSurface:(surface *)given {
    _ANEIOSurfaceObject *made = [self new];
    made->held = given;
    return made;
}
@end

@interface _ANERequest : NSObject { @public NSArray *surfaces[2], *indices[2]; } @end
@implementation _ANERequest
+ (id)requestWithInputs:(NSArray *)inputs inputIndices:(NSArray *)inputIndices outputs:(NSArray *)outputs
          outputIndices:(NSArray *)outputIndices weightsBuffer:(id)weights perfStats:(id)stats procedureIndex:(id)index {
    _ANERequest *made = [self new];
    NSArray **indices = made->indices;
    indices[0] = outputIndices, indices[1] = inputIndices;
    made->surfaces[0] = outputs, made->surfaces[1] = inputs;
    NEED(!weights && !stats && [index isEqual:NUMBER(0)]);
    for (int side = 0; side < 2; side++) {
        NEED(IS(made->surfaces[side], NSArray) && [indices[side] count] == [made->surfaces[side] count]);
        for (int i = 0; i < [indices[side] count]; i++)
            NEED(IS([indices[side] objectAtIndex:i], NSNumber) && IS([made->surfaces[side] objectAtIndex:i], _ANEIOSurfaceObject));
    }
    return made;
}
@end

@interface _ANEInMemoryModelDescriptor : NSObject { @public NSData *text; NSDictionary *weights; } @end
@implementation _ANEInMemoryModelDescriptor
+ (id)modelWithMILText:(NSData *)text weights:(NSDictionary *)weights optionsPlist:(id)options {
    _ANEInMemoryModelDescriptor *made = [self new];
    NEED(IS(text, NSData) && IS(weights, NSDictionary) && !options);
    made->text = text, made->weights = weights;
    return made;
}
@end

static NSArray *port_names(int is_input) {
    NSMutableArray *names = [NSMutableArray array];
    for (tensor *t = tensors; t < tensors + tensor_count; t++)
        if (is_input ? t->is_input : t->is_output) [names addObject:[TEXT(t->name) stringByAppendingString:is_input ? @"" : @"@output"]];
    return [names sortedArrayUsingSelector:@selector(compare:)];
}

/* A surface's index is the position of its port here. The order is not that of the lists, and one symbol is no port. */
static NSArray *symbols(int is_input) {
    if (fault("no symbols")) return port_names(is_input);
    return [[[port_names(is_input) arrayByAddingObject:@"unused"] reverseObjectEnumerator] allObjects];
}

enum list { OUTPUTS, INPUTS, PARAMETERS, STATES };
static enum list list_of(tensor *t) { return t->is_state ? STATES : t->count == 1 ? PARAMETERS : INPUTS; }

/* The keys are those of a real model.hwx.status.plist. A parameter has no extents and no strides. */
static NSArray *live_list(enum list wanted) {
    NSMutableArray *list = [NSMutableArray array];
    for (NSString *name in port_names(wanted != OUTPUTS)) {
        tensor *t = named([name UTF8String]);
        if (wanted != OUTPUTS && wanted != list_of(t)) continue;
        if (wanted == PARAMETERS) {
            [list addObject:[NSDictionary dictionaryWithObjectsAndKeys:name, @"Name", @"Float16", @"Type", nil]];
            continue;
        }
        long row = padded_row(t), plane = row * t->shape[H], batch = plane * t->shape[C];
        [list addObject:[NSDictionary dictionaryWithObjectsAndKeys:name, @"Name", name, @"Symbol", @"Float16", @"Type",
            NUMBER(t->shape[N]), @"Batches", NUMBER(1), @"Depth", NUMBER(t->shape[C]), @"Channels", NUMBER(t->shape[H]), @"Height",
            NUMBER(t->shape[W]), @"Width", NUMBER(batch), @"BatchStride", NUMBER(batch), @"DepthStride", NUMBER(plane), @"PlaneStride",
            NUMBER(row), @"RowStride", NUMBER(1 + fault("interleaved")), @"Interleave", nil]];
    }
    return list;
}

static surface *bound(_ANERequest *request, int is_input, NSString *name) {
    NSUInteger at = [request->indices[is_input] indexOfObject:NUMBER([symbols(is_input) indexOfObject:name])];
    NEED(at != NSNotFound);
    surface *s = ((_ANEIOSurfaceObject *)[request->surfaces[is_input] objectAtIndex:at])->held;
    NEED(!s->lock);
    return s;
}

@interface _ANEInMemoryModel : NSObject { _ANEInMemoryModelDescriptor *source; BOOL is_loaded; int runs; NSTimeInterval refused; } @end
@implementation _ANEInMemoryModel
+ (id)inMemoryModelWithDescriptor:(_ANEInMemoryModelDescriptor *)descriptor {
    _ANEInMemoryModel *made = [self new];
    NEED(IS(descriptor, _ANEInMemoryModelDescriptor));
    made->source = descriptor;
    return made;
}

- (NSString *)hexStringIdentifier { return @"AB12_CD34_EF56"; }
- (NSString *)localModelPath { return UNDER(NSTemporaryDirectory(), [self hexStringIdentifier]); }
- (NSString *)cacheFile { return UNDER(TEXT(setting("MOCK_DAEMON")), [self hexStringIdentifier]); }
- (BOOL)compiledModelExists { return !fault("uncached") && !fault("once") && [FILES fileExistsAtPath:[self cacheFile]]; }
- (void)purgeCompiledModel { NEED(!is_loaded); unlink([[self cacheFile] UTF8String]); }

- (BOOL)compileWithQoS:(unsigned)qos options:(NSDictionary *)options error:(NSError **)error {
    NSString *text = [[NSString alloc] initWithData:source->text encoding:NSUTF8StringEncoding];
    NEED(qos == 21 && IS(options, NSDictionary) && ![options count] && !*error && ![self compiledModelExists]);
    NEED([source->text isEqual:[NSData dataWithContentsOfFile:UNDER([self localModelPath], @"model.mil")]]);
    NEED(![source->weights count] == !strstr([text UTF8String], "BLOBFILE"));
    for (NSString *path in source->weights) {
        /* Apple reads one entry, whichever comes first, as the name of a file and its bytes. */
        NSDictionary *value = [source->weights objectForKey:path];
        NEED([path hasPrefix:@"@model_path/"] && strstr([text UTF8String], [path UTF8String]) && [value count] == 1);
        NSData *staged = [NSData dataWithContentsOfFile:UNDER([self localModelPath], [path substringFromIndex:12])];
        NEED([[value objectForKey:[path lastPathComponent]] isEqual:staged]);
    }
    static int compiles;
    if (fault("refuse") || (fault("once") && compiles++)) return fail(error, @"InvalidMILProgram");
    NEED([[NSData data] writeToFile:[self cacheFile] atomically:NO]);
    if (fault("crash")) raise(SIGSEGV);
    hang_if_asked();
    parse([text UTF8String]);
    usleep(30000);
    return YES;
}

- (BOOL)loadWithQoS:(unsigned)qos options:(NSDictionary *)options error:(NSError **)error {
    NSTimeInterval now = [NSDate timeIntervalSinceReferenceDate];
    NEED(qos == 21 && IS(options, NSDictionary) && !is_loaded && [FILES fileExistsAtPath:[self cacheFile]]);
    NEED(now - refused >= 0.1);
    if (fault("unloadable") || (fault("busy") && !refused)) return refused = now, fail(error, @"busy");
    return is_loaded = YES;
}

#ifndef OLD
- (NSDictionary *)modelAttributes {
    NEED(is_loaded);
    id network = [NSDictionary dictionaryWithObjectsAndKeys:live_list(INPUTS), @"LiveInputList", live_list(OUTPUTS), @"LiveOutputList",
        live_list(PARAMETERS), @"LiveInputParamList", live_list(STATES), @"LiveStateList", nil];
    id description = [NSDictionary dictionaryWithObjectsAndKeys:symbols(1), @"kANEFModelInputSymbolsArrayKey",
        symbols(0), @"kANEFModelOutputSymbolsArrayKey", nil];
    return [NSDictionary dictionaryWithObjectsAndKeys:[NSArray arrayWithObject:network], @"NetworkStatusList",
        fault("no symbols") ? nil : description, @"ANEFModelDescription", nil];
}
#endif

- (BOOL)evaluateWithQoS:(unsigned)qos options:(NSDictionary *)options request:(_ANERequest *)request error:(NSError **)error {
    NEED(qos == 21 && IS(options, NSDictionary) && ![options count] && IS(request, _ANERequest) && is_loaded);
    for (int is_input = 1; is_input >= 0; is_input--) {
        NEED([port_names(is_input) count] == [request->surfaces[is_input] count]);
        if (!is_input && (!runs || [live_list(STATES) count])) evaluate([[self localModelPath] UTF8String]);
        for (NSString *name in port_names(is_input)) {
            tensor *t = named([name UTF8String]);
            surface *s = bound(request, is_input, name);
            if (s->size < (is_input && list_of(t) == PARAMETERS ? 2 : t->count / t->shape[W] * padded_row(t))) return fail(error, @"status 0x1d");
            transfer(t, s->memory, padded_row(t), runs);
        }
    }
    for (NSDictionary *entry in live_list(STATES)) {
        tensor written = *named([[entry objectForKey:@"Name"] UTF8String]);
        written.is_input = 0;
        transfer(&written, bound(request, 1, [entry objectForKey:@"Name"])->memory, padded_row(&written), runs);
    }
    runs++;
    return YES;
}

- (BOOL)unloadWithQoS:(unsigned)qos error:(NSError **)error {
    NEED(qos == 21 && is_loaded && !*error);
    is_loaded = NO;
    return [FILES removeFileAtPath:[self localModelPath] handler:nil];
}
@end

@interface _ANEDeviceInfo : NSObject @end
@implementation _ANEDeviceInfo
+ (BOOL)hasANE { return !fault("virtual"); }
+ (BOOL)isVirtualMachine { return fault("virtual"); }
+ (unsigned)numANECores { return fault("virtual") ? 0 : 16; }
+ (long long)aneBoardType { return 1LL << 40; }
+ (NSString *)aneArchitectureType { return fault("virtual") ? nil : @"h16g"; }
+ (unsigned)aneSubType { return 7; } /* a string by most accounts, and a number by one */
@end

#define EMPTY_CLASS(name) @interface name : NSObject @end @implementation name @end
EMPTY_CLASS(_ANEChainingRequest)
EMPTY_CLASS(_ANESharedEvents)
EMPTY_CLASS(_ANEPerformanceStats)

/* Two functions of Apple's runtime that GCC's lacks. */
const char *class_getImageName(Class class) { return "mock"; }

const char **objc_copyClassNamesForImage(const char *image, unsigned *count) {
    static const char *names[] = {"_ANEInMemoryModel", "_ANEUnheardOf"};
    NEED(SAME(image, "mock"));
    *count = 2;
    return names;
}

static void call_back(block *callback, uint32_t status, BOOL has_errors) {
    NSArray *errors = [NSArray arrayWithObjects:has_errors ? @"InvalidMILProgram" : nil, @"no such layer \x1b[31m", nil];
    ((void (*)(block *, uint32_t, id))callback->invoke)(callback, status, [NSDictionary dictionaryWithObject:errors forKey:@"ErrorList"]);
}

static void *call_back_late(void *callback) {
    GSRegisterCurrentThread();
    [NSAutoreleasePool new];
    usleep(50000);
    call_back(callback, 3, YES);
    return NULL;
}

int ANECCompile(NSDictionary *options, NSDictionary *flags, block *callback) {
    NSArray *networks = [options objectForKey:@"InputNetworks"];
    NSDictionary *network = [networks lastObject];
    NEED([options count] == 3 && IS(networks, NSArray) && [networks count] == 1 && [network count] == 2);
    NEED([flags count] == 1);
    check_block(callback, "v20@?0I8@12");
    NSString *mil = [[network objectForKey:@"NetworkSourcePath"] stringByAppendingString:[network objectForKey:@"NetworkSourceFileName"]];
    NSString *output = [[options objectForKey:@"OutputFilePath"] stringByAppendingString:[options objectForKey:@"OutputFileName"]];
    NEED([mil hasSuffix:@"/model.mil"] && [FILES fileExistsAtPath:mil] && [output hasSuffix:@"/model.hwx"]);
    NEED([[NSData data] writeToFile:[output stringByAppendingString:@".additional_weights.bin"] atomically:NO]);
    NEED([[NSData data] writeToFile:[[options objectForKey:@"OutputFilePath"] stringByAppendingString:@"unheard of"] atomically:NO]);
    NSString *made = UNDER(TEXT(setting("MOCK_HWX")), [[flags objectForKey:@"TargetArchitecture"] stringByAppendingString:@".hwx"]);
    hang_if_asked();
    int failed = ![[NSData dataWithContentsOfFile:made] writeToFile:output atomically:NO] || fault("refuse");
    pthread_t thread;
    if (fault("late")) pthread_create(&thread, NULL, call_back_late, callback);
    else call_back(callback, fault("status") ? 7 : failed, fault("refuse") || fault("errors"));
    return failed;
}

#include "coreml.m"
