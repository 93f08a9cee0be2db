"""FlatBuffers schemas, read out of the ARM64 code that flatc generated for them.

Each line uses only those below it:

    recover, listing, fbs_text    a library's schema; its functions as text; the tables as an `.fbs`
    proposals                     where a stripped library's verifiers are likely to be
    roots, references             which tables whole buffers are verified as; who calls whom
    tables                        runs each table's verifier, and names its children
    interpret, probe              from what a verifier checked to slots and types; whether a function is one
    trace, calls, decoy           runs a verifier on a made-up buffer, and notes what it checks and calls
    program, semantics, operands  turns each instruction that is reached into a step of the machine
    machine                       constants in registers, flags and the stack
    decode, names                 Capstone's instructions; demangled names and what they mean
    macho, container, model       code and symbols of a Mach-O; the results
"""
