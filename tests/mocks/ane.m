/* Stands in for AppleNeuralEngine, IOSurface and ANECompiler, on GNUstep's runtime and Foundation. An unknown
 * selector raises, and an argument of the wrong class or a call out of order aborts.
 *
 * MOCK_DAEMON  a folder with a file for each model that the daemon has cached
 * MOCK_HWX     a folder with <target>.hwx for each target that compiles
 * MOCK_FAULT   "refuse", "crash" or "hang" in a compile; "busy" or "unloadable" in a load; "uncached"; "virtual";
 *              "once" (uncached, and no second compile); "interleaved"; or one of transfer's
 * -DOLD leaves a method out, and gives another an argument of another type.
 */
#import <Foundation/Foundation.h>
#import <objc/runtime.h>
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

@interface _ANERequest : NSObject { @public NSArray *surfaces[2]; } @end
@implementation _ANERequest
+ (id)requestWithInputs:(NSArray *)inputs inputIndices:(NSArray *)inputIndices outputs:(NSArray *)outputs
          outputIndices:(NSArray *)outputIndices weightsBuffer:(id)weights perfStats:(id)stats procedureIndex:(id)index {
    _ANERequest *made = [self new];
    NSArray *indices[2] = {outputIndices, inputIndices};
    made->surfaces[0] = outputs, made->surfaces[1] = inputs;
    NEED(!weights && !stats && [index isEqual:NUMBER(0)]);
    for (int side = 0; side < 2; side++) {
        NEED(IS(made->surfaces[side], NSArray) && [indices[side] count] == [made->surfaces[side] count]);
        for (int i = 0; i < [indices[side] count]; i++)
            NEED([[indices[side] objectAtIndex:i] isEqual:NUMBER(i)] && IS([made->surfaces[side] objectAtIndex:i], _ANEIOSurfaceObject));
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

/* The keys are those of a real model.hwx.status.plist. */
static NSArray *live_list(int is_input) {
    NSMutableArray *list = [NSMutableArray array];
    for (NSString *name in port_names(is_input)) {
        tensor *t = named([name UTF8String]);
        long row = padded_row(t), plane = row * t->shape[H], batch = plane * t->shape[C];
        [list addObject:[NSDictionary dictionaryWithObjectsAndKeys:name, @"Name", name, @"Symbol", @"Float16", @"Type",
            NUMBER(t->shape[N]), @"Batches", NUMBER(1), @"Depth", NUMBER(t->shape[C]), @"Channels", NUMBER(t->shape[H]), @"Height",
            NUMBER(t->shape[W]), @"Width", NUMBER(batch), @"BatchStride", NUMBER(batch), @"DepthStride", NUMBER(plane), @"PlaneStride",
            NUMBER(row), @"RowStride", NUMBER(1 + fault("interleaved")), @"Interleave", nil]];
    }
    return list;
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
    while (fault("hang")) pause();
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
    id network = [NSDictionary dictionaryWithObjectsAndKeys:live_list(1), @"LiveInputList", live_list(0), @"LiveOutputList", nil];
    return [NSDictionary dictionaryWithObject:[NSArray arrayWithObject:network] forKey:@"NetworkStatusList"];
}
#endif

- (BOOL)evaluateWithQoS:(unsigned)qos options:(NSDictionary *)options request:(_ANERequest *)request error:(NSError **)error {
    NEED(qos == 21 && IS(options, NSDictionary) && ![options count] && IS(request, _ANERequest) && is_loaded);
    for (int is_input = 1; is_input >= 0; is_input--) {
        NSArray *names = port_names(is_input);
        NEED([names count] == [request->surfaces[is_input] count]);
        if (!is_input && !runs) evaluate([[self localModelPath] UTF8String]);
        for (int i = 0; i < [names count]; i++) {
            tensor *t = named([[names objectAtIndex:i] UTF8String]);
            surface *s = ((_ANEIOSurfaceObject *)[request->surfaces[is_input] objectAtIndex:i])->held;
            NEED(!s->lock);
            if (s->size < t->count / t->shape[W] * padded_row(t)) return fail(error, @"status 0x1d");
            transfer(t, s->memory, padded_row(t), runs);
        }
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

int ANECCompile(NSDictionary *options, NSDictionary *flags, void *callback) {
    NSArray *networks = [options objectForKey:@"InputNetworks"];
    NSDictionary *network = [networks lastObject];
    NEED([options count] == 3 && IS(networks, NSArray) && [networks count] == 1 && [network count] == 2);
    NEED([flags count] == 1 && !callback);
    NSString *mil = [[network objectForKey:@"NetworkSourcePath"] stringByAppendingString:[network objectForKey:@"NetworkSourceFileName"]];
    NSString *output = [[options objectForKey:@"OutputFilePath"] stringByAppendingString:[options objectForKey:@"OutputFileName"]];
    NEED([mil hasSuffix:@"/model.mil"] && [FILES fileExistsAtPath:mil] && [output hasSuffix:@"/model.hwx"]);
    NEED([[NSData data] writeToFile:[output stringByAppendingString:@".additional_weights.bin"] atomically:NO]);
    NEED([[NSData data] writeToFile:[[options objectForKey:@"OutputFilePath"] stringByAppendingString:@"unheard of"] atomically:NO]);
    NSString *made = UNDER(TEXT(setting("MOCK_HWX")), [[flags objectForKey:@"TargetArchitecture"] stringByAppendingString:@".hwx"]);
    return ![[NSData dataWithContentsOfFile:made] writeToFile:output atomically:NO];
}

#include "coreml.m"
