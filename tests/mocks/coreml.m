/* The part of ane.m that stands in for Core ML, and for the client through which that reaches the Neural Engine.
 *
 * MOCK_COMPILED  the .mlmodelc that every package compiles to
 * MOCK_UNITS     the compute units to expect
 * MOCK_FAULT     "bad package", "no plan", "client refuses", "client crash", "cpu" (no call to the client), "hang",
 *                or a further input: "image", "string" or "state"
 * -DRENAMED gives other names to the methods that evaluate.
 */
#ifdef RENAMED
#define processRequest handleRequest
#define doEvaluateDirectWithModel doEvaluateAtOnceWithModel
#endif

#define WIDE 0x1122334455667788ull
#define OBJECTS(one, other) NEED([one isEqual:@"model"] && [other isEqual:@"options"])

@interface _ANEProgramForEvaluation : NSObject @end
@implementation _ANEProgramForEvaluation
- (BOOL)processRequest:(id)request model:(id)model qos:(unsigned)qos qIndex:(unsigned long long)queue
         modelStringID:(unsigned long long)name options:(id)options returnValue:(unsigned *)value error:(NSError **)error {
    OBJECTS(model, options);
    NEED([request isEqual:@"request"] && qos == 21 && queue == WIDE && name == ~WIDE && error);
    *value = 77;
    usleep(2000);
    return YES;
}
@end

#define STEP(name) - (BOOL)name:(id)model options:(id)options qos:(unsigned)qos error:(NSError **)error
#define EVALUATION(name) - (BOOL)name:(id)model options:(id)options request:(id)request qos:(unsigned)qos error:(NSError **)error

@interface _ANEClient : NSObject @end
@implementation _ANEClient
- (BOOL)compiledModelExistsFor:(id)model { return NO; }
- (BOOL)compiledModelExistsMatchingHash:(id)hash { return NO; }
- (BOOL)mapIOSurfacesWithModel:(id)model request:(id)request cacheInference:(BOOL)cache error:(NSError **)error { return cache; }
#ifdef OLD
- (BOOL)compileModel:(id)model options:(id)options qos:(double)qos error:(NSError **)error { return qos == 21; }
#else
STEP(compileModel) { OBJECTS(model, options); return qos == 21; }
STEP(doUnloadModel) { return YES; }
#endif
STEP(unloadModel) { return YES; }
STEP(doLoadModel) { return fault("client refuses") ? fail(error, @"no program") : YES; }
STEP(loadModel) { return [self doLoadModel:model options:options qos:qos error:error]; }
EVALUATION(evaluateWithModel) { abort(); }

EVALUATION(doEvaluateDirectWithModel) {
    unsigned value = 0;
    NEED(!fault("client crash"));
    return [[_ANEProgramForEvaluation new] processRequest:request model:model qos:qos qIndex:WIDE modelStringID:~WIDE
                                                  options:options returnValue:&value error:error] && value == 77;
}
@end

@interface MLModelConfiguration : NSObject { @public NSInteger units; } @end
@implementation MLModelConfiguration
- (void)setComputeUnits:(NSInteger)value { units = value; }
@end

static NSString *check_load(NSURL *url, MLModelConfiguration *configuration) {
    NSString *caches = UNDER(TEXT(setting("CFFIXED_USER_HOME")), @"Library/Caches");
    NEED(IS(url, NSURL) && [FILES fileExistsAtPath:UNDER([url path], @"coremldata.bin")]);
    NEED(IS(configuration, MLModelConfiguration) && configuration->units == atoi(setting("MOCK_UNITS")));
    NEED(getenv("CFFIXED_USER_HOME") && [[FILES directoryContentsAtPath:caches] isEqual:[NSArray array]]);
    return caches;
}

static const char *planned, *plan_cache;

static void *complete(void *handler) {
    NSError *error = nil;
    GSRegisterCurrentThread();
    [NSAutoreleasePool new];
    usleep(20000);
    if (!fault("no plan") || fail(&error, @"unknown operation")) {
        copy_bundle(planned, plan_cache);
        NEED(!system("for f in \"$CACHE\"/*/*/*/*/*/; do cp \"$MIL\" \"$f/analytics.mil\"; done"));
    }
    ((void (*)(block *, id, NSError *))((block *)handler)->invoke)(handler, error ? nil : [NSObject new], error);
    return NULL;
}

@interface MLComputePlan : NSObject @end
@implementation MLComputePlan
+ (void)loadContentsOfURL:(NSURL *)url configuration:(MLModelConfiguration *)configuration completionHandler:(block *)handler {
    NSString *cache = UNDER(check_load(url, configuration), @"python3");
    pthread_t thread;
    check_block(handler, "v24@?0@8@16");
    NEED([FILES createDirectoryAtPath:cache attributes:nil]);
    planned = [UNDER([url path], @"model.mil") UTF8String], plan_cache = [cache UTF8String];
    pthread_create(&thread, NULL, complete, handler);
}
@end

/* One class serves as each input's description and as its constraint. */
@interface MLFeatureDescription : NSObject { @public NSInteger type; } @end
@implementation MLFeatureDescription
- (NSInteger)type { return type; }
- (BOOL)isOptional { return NO; }
- (id)multiArrayConstraint { return type == 5 ? self : nil; }
- (id)imageConstraint { return type == 4 ? self : nil; }
- (NSArray *)shape { return [NSArray arrayWithObjects:NUMBER(4), NUMBER(77), nil]; }
- (NSInteger)dataType { return 0x10000 | 16; }
- (NSInteger)pixelsWide { return 640; }
- (NSInteger)pixelsHigh { return 480; }
- (unsigned)pixelFormatType { return 0x42475241; }
@end

static id feature(NSInteger type) {
    MLFeatureDescription *made = [MLFeatureDescription new];
    made->type = type;
    return made;
}

@interface MLModelDescription : NSObject @end
@implementation MLModelDescription
- (NSDictionary *)stateDescriptionsByName { return [NSDictionary dictionaryWithObjectsAndKeys:fault("state") ? feature(8) : nil, @"s", nil]; }
- (NSDictionary *)inputDescriptionsByName {
    id other = fault("image") ? feature(4) : fault("string") ? feature(3) : nil;
    return [NSDictionary dictionaryWithObjectsAndKeys:feature(5), @"a", other, @"b", nil];
}
@end

@interface MLMultiArray : NSObject { @public char memory[2 * 4 * 77 + 1]; } @end
@implementation MLMultiArray
- (id)initWithShape:(NSArray *)shape dataType:(NSInteger)type error:(NSError **)error {
    NEED([shape isEqual:[feature(5) shape]] && type == [feature(5) dataType]);
    memset(memory, 1, sizeof memory);
    return self;
}
- (void *)dataPointer { return memory; }
- (NSInteger)count { return 4 * 77; }
@end

int CVPixelBufferCreate(void *allocator, size_t width, size_t height, unsigned format, void *attributes, id *out) {
    NEED(!allocator && width == 640 && height == 480 && format == 0x42475241);
    *out = @"pixels";
    return 0;
}

@interface MLFeatureValue : NSObject @end
@implementation MLFeatureValue
+ (id)featureValueWithPixelBuffer:(id)buffer { NEED([buffer isEqual:@"pixels"]); return [self new]; }
+ (id)featureValueWithMultiArray:(MLMultiArray *)array {
    NEED((char *)memchr(array->memory, 1, sizeof array->memory) - array->memory == 2 * 4 * 77);
    return [self new];
}
@end

@interface MLDictionaryFeatureProvider : NSObject @end
@implementation MLDictionaryFeatureProvider
- (id)initWithDictionary:(NSDictionary *)features error:(NSError **)error {
    for (id name in [[MLModelDescription new] inputDescriptionsByName]) NEED(IS([features objectForKey:name], MLFeatureValue));
    return self;
}
@end

static void *predict(void *error) {
    GSRegisterCurrentThread();
    [NSAutoreleasePool new];
    NEED([[_ANEClient new] doEvaluateDirectWithModel:@"model" options:@"options" request:@"request" qos:21 error:error]);
    return NULL;
}

/* A prediction is autoreleased. Real ones hold IOSurfaces, which run out, so only one may live at a time. */
static int live_predictions;
@interface Prediction : NSObject @end
@implementation Prediction
- (void)dealloc { live_predictions--; [super dealloc]; }
@end

@interface MLModel : NSObject @end
@implementation MLModel
+ (NSURL *)compileModelAtURL:(NSURL *)url error:(NSError **)error {
    NSString *made = UNDER(NSTemporaryDirectory(), @"made.mlmodelc");
    NEED(IS(url, NSURL) && [FILES fileExistsAtPath:[url path]]);
    NEED(!setenv("PACKAGE", [[url path] UTF8String], 1) && !system("test -z \"$(find \"$PACKAGE\" -mindepth 1 -type l)\""));
    if (fault("bad package")) return fail(error, @"not a model"), nil;
    NEED([FILES copyPath:TEXT(setting("MOCK_COMPILED")) toPath:made handler:nil]);
    return [NSURL fileURLWithPath:made];
}

+ (id)modelWithContentsOfURL:(NSURL *)url configuration:(MLModelConfiguration *)configuration error:(NSError **)error {
    _ANEClient *client = [_ANEClient new];
    check_load(url, configuration);
    hang_if_asked();
    if (fault("cpu") || configuration->units < 2) return [self new];
    NEED(![client compiledModelExistsFor:@"model"] && [client compileModel:@"model" options:@"options" qos:21 error:error]);
    if (![client loadModel:@"model" options:@"options" qos:21 error:error]) return nil;
    NEED([client mapIOSurfacesWithModel:@"model" request:@"request" cacheInference:YES error:NULL]);
    return [self new];
}

- (id)modelDescription { return [MLModelDescription new]; }
- (id)newState { return @"state"; }

- (id)predictionFromFeatures:(id)features usingState:(id)state error:(NSError **)error {
    pthread_t thread;
    NEED(IS(features, MLDictionaryFeatureProvider) && [state isEqual:@"state"] == fault("state"));
    if (!fault("cpu") && !is("MOCK_UNITS", "0")) NEED(!pthread_create(&thread, NULL, predict, error) && !pthread_join(thread, NULL));
    NEED(!live_predictions++);
    return [[Prediction new] autorelease];
}

- (id)predictionFromFeatures:(id)features error:(NSError **)error { return [self predictionFromFeatures:features usingState:nil error:error]; }
@end
