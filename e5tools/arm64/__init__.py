"""FlatBuffers schemas, read out of the ARM64 code that flatc generated for them.

Each line uses only those below it:

    recover, listing, fbs_text    a library's tables; its functions as text; the tables as an `.fbs`
    interpret                     from what a verifier checked to slots and types
    trace, decoy                  runs a verifier on a made-up buffer, and notes what it checks
    program, semantics, operands  turns each instruction that is reached into a step of the machine
    machine                       constants in registers, flags and the stack
    decode, names                 Capstone's instructions; demangled names and what they mean
    macho, container, model       code and symbols of a Mach-O; the results
"""
