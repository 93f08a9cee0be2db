/* The part of espresso.c that loads and evaluates. Its ports are dense.
 *
 * MOCK_FAULT  "unloadable", "run crash", or one of transfer's
 * A load takes 20 ms. With MOCK_SLOW_START the first four runs take 200 ms each.
 */
typedef struct { handle port, buffer; tensor *of; char *memory; uint64_t size; int is_bound; } slot;
static slot slots[16];
static int slot_count, buffer_count, is_named, allocates, is_encoded, runs;

static slot *slot_of(handle *given, int is_buffer) {
    for (slot *s = slots; s < slots + 16; s++) if (given == (is_buffer ? &s->buffer : &s->port) && given->live) return s;
    NEED(!"a live handle");
}

uint64_t e5rt_precompiled_compute_op_create_options_create_with_program_function(handle **out, handle *function) {
    check(function, FUNCTION);
    return create(out, LOAD_OPTIONS);
}

uint64_t e5rt_precompiled_compute_op_create_options_set_operation_name(handle *options, const char *name) {
    check(options, LOAD_OPTIONS);
    is_named = SAME(name, "main");
    return STATUS(0);
}

uint64_t e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers(handle *options, int value) {
    check(options, LOAD_OPTIONS);
    allocates = value;
    return STATUS(0);
}

uint64_t e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options(handle **out, handle *options) {
    check(options, LOAD_OPTIONS);
    NEED(is_named && allocates == 1);
    usleep(20000);
    return fault("unloadable") ? STATUS(13) : create(out, OPERATION);
}

static uint64_t retain_port(handle *operation, tensor *of, int is_input, handle **out) {
    check(operation, OPERATION);
    NEED(of && (is_input ? of->is_input : of->is_output) && !*out);
    slots[slot_count].of = of;
    (*out = &slots[slot_count++].port)->live = 1;
    return STATUS(0);
}

uint64_t e5rt_execution_stream_operation_retain_input_port(handle *operation, const char *name, handle **out) {
    return retain_port(operation, named(name), 1, out);
}

uint64_t e5rt_execution_stream_operation_retain_output_port(handle *operation, const char *name, handle **out) {
    return retain_port(operation, named(name), 0, out);
}

uint64_t e5rt_io_port_retain_tensor_desc(handle *port, tensor **out) {
    *out = slot_of(port, 0)->of;
    return STATUS(0);
}

uint64_t e5rt_buffer_object_alloc(handle **out, uint64_t size, uint32_t type) {
    NEED(!*out && size && size % 64 == 0 && type == 0);
    slots[buffer_count].memory = calloc(1, slots[buffer_count].size = size);
    (*out = &slots[buffer_count++].buffer)->live = 1;
    return STATUS(0);
}

uint64_t e5rt_buffer_object_get_data_ptr(handle *buffer, void **out) {
    *out = slot_of(buffer, 1)->memory;
    return STATUS(0);
}

uint64_t e5rt_io_port_bind_buffer_object(handle *port, handle *buffer) {
    slot *s = slot_of(port, 0);
    NEED(s == slot_of(buffer, 1) && s->size >= 2 * s->of->count && !is_encoded);
    s->is_bound = 1;
    return STATUS(0);
}

uint64_t e5rt_execution_stream_create(handle **out) { return create(out, STREAM); }

uint64_t e5rt_execution_stream_encode_operation(handle *stream, handle *operation) {
    int unbound = 0;
    check(stream, STREAM);
    check(operation, OPERATION);
    for (int i = 0; i < tensor_count; i++) unbound += tensors[i].is_input + tensors[i].is_output;
    for (int i = 0; i < slot_count; i++) unbound -= slots[i].is_bound;
    NEED(!unbound && !is_encoded++);
    return STATUS(0);
}

uint64_t e5rt_execution_stream_execute_sync(handle *stream) {
    check(stream, STREAM);
    NEED(is_encoded && !fault("run crash"));
    for (int is_input = 1; is_input >= 0; is_input--) {
        if (!is_input && !runs) evaluate(folder);
        for (slot *s = slots; s < slots + slot_count; s++)
            if (s->of->is_input == is_input) transfer(s->of, s->memory, 2 * s->of->shape[W], runs);
    }
    if (runs++ < 4 && is("MOCK_SLOW_START", "1")) usleep(200000);
    return STATUS(0);
}

static uint64_t release_part(handle **given, int is_buffer) {
    slot *s = slot_of(*given, is_buffer);
    NEED(!handles[STREAM].live && handles[OPERATION].live && (is_buffer || !s->buffer.live));
    (*given)->live = 0;
    return STATUS(0);
}

uint64_t e5rt_buffer_object_release(handle **given) { return release_part(given, 1); }
uint64_t e5rt_io_port_release(handle **given) { return release_part(given, 0); }
uint64_t e5rt_execution_stream_release(handle **given) { return release(given, STREAM); }
uint64_t e5rt_precompiled_compute_op_create_options_release(handle **given) { return release(given, LOAD_OPTIONS); }

uint64_t e5rt_execution_stream_operation_release(handle **given) {
    for (int i = 0; i < slot_count; i++) NEED(!slots[i].port.live);
    return release(given, OPERATION);
}

/* These exist, and are reported to fail. */
void e5rt_program_function_load_for_execution(void) { abort(); }
void e5rt_execution_stream_reset(void) { abort(); }
void e5rt_execution_stream_operation_prepare_op_for_encode(void) { abort(); }
