# Generated from e5.fbs by `e5dump schema export`. Do not edit.
meta:
  id: e5
  title: E5 program, the manifest in a compiled Core ML bundle
  file-extension: e5
  license: MIT
  ks-version: '0.11'
  endian: le
doc: |-
  An `.e5` file is the manifest that Apple's Espresso compiler writes for one compiled model. It lists
  functions, operations and operands, and says how each tensor lies in memory. It holds neither weights
  nor machine code: those are in companion files beside it.

  Apple publishes no schema. This one is put together from other people's published work, and it has not
  been checked on a file written by Apple's compiler. The field names are ours. The names of the types
  follow the symbols of Apple's Espresso framework, and Apple's own name is given wherever ours differs.
  In Espresso, the types of functions, blocks, operations and their attributes are in no namespace.
seq:
- id: program
  type: program(0)
types:
  program:
    doc: |-
      The root. The file has no size prefix and no file identifier.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      header_slot:
        type: fb_slot(ofs_table, 0)
      header:
        pos: header_slot.ofs_field
        type: header(header_slot.ofs_field)
        if: header_slot.present
        doc: |-
          The magic number, the version and the chip.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      sections_slot:
        type: fb_slot(ofs_table, 1)
      sections:
        pos: sections_slot.ofs_field
        type: section_vector(sections_slot.ofs_field)
        if: sections_slot.present
        doc: |-
          Runs of records that the file stores, and buffers that the runtime allocates.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      symtab_slot:
        type: fb_slot(ofs_table, 2)
      symtab:
        pos: symtab_slot.ofs_field
        type: symtab(symtab_slot.ofs_field)
        if: symtab_slot.present
        doc: |-
          Everything that has a name.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      section_data_slot:
        type: fb_slot(ofs_table, 3)
      section_data:
        pos: section_data_slot.ofs_field
        type: section_data_vector(section_data_slot.ofs_field)
        if: section_data_slot.present
        doc: |-
          The content of the stored sections.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  header:
    doc: |-
      What kind of file this is, and for which chip. On macOS 15.3 Espresso builds the header from exactly
      these four fields: three 16-bit numbers and a Platform (read).
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      magic_slot:
        type: fb_slot(ofs_table, 0)
      magic:
        pos: magic_slot.ofs_field
        type: u2
        if: magic_slot.present
        doc: |-
          This number tells an E5 from any other FlatBuffer.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer, ipsw-diffs
        valid: 58597
      version_major_slot:
        type: fb_slot(ofs_table, 1)
      version_major:
        pos: version_major_slot.ofs_field
        type: u2
        if: version_major_slot.present
        doc: |-
          The major version (inferred). The value is tested, and the width is read from Espresso's symbols.
          Confidence: read.
        doc-ref: MediaAnalysisExplorer, ipsw-diffs
      version_minor_slot:
        type: fb_slot(ofs_table, 2)
      version_minor:
        pos: version_minor_slot.ofs_field
        type: u2
        if: version_minor_slot.present
        doc: |-
          The minor version (inferred). The value is tested, and the width is read from Espresso's symbols.
          A version 0.1 existed (read), and its layout is unknown.
          Confidence: read.
        doc-ref: MediaAnalysisExplorer, ipsw-diffs
      platform_slot:
        type: fb_slot(ofs_table, 3)
      platform:
        pos: platform_slot.ofs_field
        type: u8
        if: platform_slot.present
        doc: |-
          The number of the SoC that compiled the file, such as 0x8103 for an M1. Apple calls its type Platform.
          Confidence: observed.
        doc-ref: MediaAnalysisExplorer, ane-linux-experiments
  section:
    doc: |-
      A named range of bytes, which is either stored in the file or only reserved.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      name_slot:
        type: fb_slot(ofs_table, 0)
      name:
        pos: name_slot.ofs_field
        type: fb_string(name_slot.ofs_field)
        if: name_slot.present
        doc: |-
          A name that is unique in the file, such as `__text__` or `__extern_in_main__`.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      type_slot:
        type: fb_slot(ofs_table, 1)
      type:
        pos: type_slot.ofs_field
        type: u4
        if: type_slot.present
        doc: |-
          Its values are not understood. Either this field or the next has 8 bytes.
          Confidence: inferred.
        doc-ref: builder-fit
      permissions_slot:
        type: fb_slot(ofs_table, 2)
      permissions:
        pos: permissions_slot.ofs_field
        type: u4
        if: permissions_slot.present
        doc: |-
          Its values are not understood.
          Confidence: inferred.
        doc-ref: builder-fit
      size_slot:
        type: fb_slot(ofs_table, 3)
      size:
        pos: size_slot.ofs_field
        type: u8
        if: size_slot.present
        doc: |-
          The size in bytes. For a stored section it is the length of its data.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      data_index_slot:
        type: fb_slot(ofs_table, 4)
      data_index:
        pos: data_index_slot.ofs_field
        type: u4
        if: data_index_slot.present
        doc: |-
          Which entry of `section_data` a stored section has. The value is tested; the width is fitted.
          Confidence: fitted.
        doc-ref: MediaAnalysisExplorer, builder-fit
      stored_slot:
        type: fb_slot(ofs_table, 5)
      stored:
        pos: stored_slot.ofs_field
        type: u1
        if: stored_slot.present
        doc: |-
          Whether the file holds the section's bytes.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      ofs_content:
        value: '_root.program.section_data.items[(data_index_slot.present ? data_index : 0).as<s4>].bytes.ofs_raw'
        doc: Where its bytes start in the file.
        if: '(stored_slot.present ? stored : 0) != 0'
  section_data:
    doc: |-
      The content of one stored section.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      bytes_slot:
        type: fb_slot(ofs_table, 0)
      bytes:
        pos: bytes_slot.ofs_field
        type: fb_bytes(bytes_slot.ofs_field)
        if: bytes_slot.present
        doc: |-
          Records, one after another. They are aligned to 4 bytes only, so a u64 in one may lie at 4 mod 8.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  symtab:
    doc: |-
      The symbol table.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      symbols_slot:
        type: fb_slot(ofs_table, 0)
      symbols:
        pos: symbols_slot.ofs_field
        type: symbol_vector(symbols_slot.ofs_field)
        if: symbols_slot.present
        doc: |-
          Records refer to each other by their index in this vector.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  symbol:
    doc: |-
      A name and a place. Slots 1 to 3 have widths (4, 4, 8), (4, 8, up to 4) or (8, 4, up to 4).
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      name_slot:
        type: fb_slot(ofs_table, 0)
      name:
        pos: name_slot.ofs_field
        type: fb_string(name_slot.ofs_field)
        if: name_slot.present
        doc: |-
          An operand has its MIL name, which another function may use too. An operation's is
          `<function>__Op<n>_<kind>`. Weights have no symbol.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      type_slot:
        type: fb_slot(ofs_table, 1)
      type:
        pos: type_slot.ofs_field
        type: u4
        enum: symbol_type
        if: type_slot.present
        doc: |-
          What the symbol stands for.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      section_slot:
        type: fb_slot(ofs_table, 2)
      section:
        pos: section_slot.ofs_field
        type: u4
        if: section_slot.present
        doc: |-
          The index of the section that holds its record or, for an operand, its buffer.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      slot_3:
        type: fb_slot(ofs_table, 3)
        doc: |-
          Its meaning is unknown. It is not zero, and it is not a size.
          Its type is unknown; this gives its place.
          Confidence: unknown.
        doc-ref: builder-fit
      offset_slot:
        type: fb_slot(ofs_table, 4)
      offset:
        pos: offset_slot.ofs_field
        type: u8
        if: offset_slot.present
        doc: |-
          Where in that section the record or the buffer starts.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      descriptor_offset_slot:
        type: fb_slot(ofs_table, 5)
      descriptor_offset:
        pos: descriptor_offset_slot.ofs_field
        type: u8
        if: descriptor_offset_slot.present
        doc: |-
          Where an operand's descriptor starts. Other symbols have a value here too, of unknown meaning.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      type_number:
        value: '(type_slot.present ? type.to_i : 0)'
      own_section:
        value: '_root.program.sections.items[(section_slot.present ? section : 0).as<s4>]'
      is_build_info:
        value: '(name_slot.present ? name.raw == [98, 117, 105, 108, 100, 95, 105, 110, 102, 111].as<bytes> : false) and (not (type_number == 0 or type_number == 1 or type_number == 2) or (own_section.name_slot.present ? own_section.name.raw == [95, 95, 98, 117, 105, 108, 100, 95, 105, 110, 102, 111, 95, 95].as<bytes> : false))'
        doc: Whether it is the symbol build_info, and not a tensor or a function that is called so too.
      ofs_record:
        value: 'type_number == 1 and not is_build_info ? _root.descriptor_section.ofs_content + (descriptor_offset_slot.present ? descriptor_offset : 0) : own_section.ofs_content + (offset_slot.present ? offset : 0)'
        doc: Where the record starts. It has no meaning for a symbol without a record.
      len_record:
        pos: ofs_record
        type: u4
        doc: The size prefix, which does not count itself.
      build_info_record:
        pos: ofs_record + 4
        size: len_record
        type: build_info(0)
        if: is_build_info
      operand_desc_record:
        pos: ofs_record + 4
        size: len_record
        type: operand_desc(0)
        if: type_number == 1 and not is_build_info
      function_record:
        pos: ofs_record + 4
        size: len_record
        type: function(0)
        if: type_number == 0 and not is_build_info
      kernel_record:
        pos: ofs_record + 4
        size: len_record
        type: kernel(0)
        if: type_number == 2 and not is_build_info
      attributes_symbol:
        value: '_root.program.symtab.symbols.items[(kernel_record.frame.attributes_slot.present ? kernel_record.frame.attributes : 0).as<s4>]'
        if: type_number == 2 and not is_build_info
        doc: An operation's attributes are reached through it.
      ane_inference_attrs_record:
        pos: attributes_symbol.ofs_record + 4
        size: attributes_symbol.len_record
        type: ane_inference_attrs(0)
        if: 'type_number == 2 and not is_build_info and (kernel_record.opcode_slot.present ? kernel_record.opcode.to_i : 0) == 1'
      cpu_inference_attrs_record:
        pos: attributes_symbol.ofs_record + 4
        size: attributes_symbol.len_record
        type: cpu_inference_attrs(0)
        if: 'type_number == 2 and not is_build_info and (kernel_record.opcode_slot.present ? kernel_record.opcode.to_i : 0) == 2'
      name_end_for_eir_inference_attrs:
        pos: name.ofs_raw + name.len_raw - 13
        size: 13
      eir_inference_attrs_record:
        pos: attributes_symbol.ofs_record + 4
        size: attributes_symbol.len_record
        type: eir_inference_attrs(0)
        if: 'type_number == 2 and not is_build_info and (kernel_record.opcode_slot.present ? kernel_record.opcode.to_i : 0) == 2 and name_slot.present and name.len_raw >= 13 and name_end_for_eir_inference_attrs == [95, 69, 105, 114, 73, 110, 102, 101, 114, 101, 110, 99, 101].as<bytes>'
      cast_attrs_record:
        pos: attributes_symbol.ofs_record + 4
        size: attributes_symbol.len_record
        type: cast_attrs(0)
        if: 'type_number == 2 and not is_build_info and (kernel_record.opcode_slot.present ? kernel_record.opcode.to_i : 0) == 3'
      bnns_cpu_inference_attrs_record:
        pos: attributes_symbol.ofs_record + 4
        size: attributes_symbol.len_record
        type: bnns_cpu_inference_attrs(0)
        if: 'type_number == 2 and not is_build_info and (kernel_record.opcode_slot.present ? kernel_record.opcode.to_i : 0) == 12'
  operand_desc:
    doc: |-
      The record of an input, an output, a state or an intermediate.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      desc_type_slot:
        type: fb_slot(ofs_table, 0)
      desc_type:
        pos: desc_type_slot.ofs_field
        type: u1
        if: desc_type_slot.present
        doc: 'Confidence: tested.'
        doc-ref: MediaAnalysisExplorer
      desc_slot:
        type: fb_slot(ofs_table, 1)
      desc:
        pos: desc_slot.ofs_field
        type:
          switch-on: '(desc_type_slot.present ? desc_type : 0)'
          cases:
            1: tensor_desc(desc_slot.ofs_field)
            2: surface_desc(desc_slot.ofs_field)
        if: desc_slot.present
        doc: |-
          A tensor or an image surface.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  tensor_desc:
    doc: |-
      How a tensor lies in memory. Espresso can build such a descriptor from a shape, alignments, a size, a
      type and a 64-bit component axis (read). So two of slots 4 to 6 are likely `alignments` and
      `component_axis` (inferred). They keep their placeholders until a real file shows which slot is which.
      An extent or a stride may be unknown (read), but how a file marks that is not known.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      dtype_slot:
        type: fb_slot(ofs_table, 0)
      dtype:
        pos: dtype_slot.ofs_field
        type: data_type(dtype_slot.ofs_field)
        if: dtype_slot.present
        doc: |-
          The type of an element.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      shape_slot:
        type: fb_slot(ofs_table, 1)
      shape:
        pos: shape_slot.ofs_field
        type: ulong_vector(shape_slot.ofs_field)
        if: shape_slot.present
        doc: |-
          The extent of each axis, outermost first.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      strides_slot:
        type: fb_slot(ofs_table, 2)
      strides:
        pos: strides_slot.ofs_field
        type: ulong_vector(strides_slot.ofs_field)
        if: strides_slot.present
        doc: |-
          The step along each axis in bytes, not elements. The runtime's API treats it as signed.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      size_slot:
        type: fb_slot(ofs_table, 3)
      size:
        pos: size_slot.ofs_field
        type: u8
        if: size_slot.present
        doc: |-
          The size of the buffer in bytes.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      slot_4:
        type: fb_slot(ofs_table, 4)
        doc: |-
          Of slots 4 to 6, one is an empty vector, one has 8 bytes for each axis, and one is absent (fitted).
          The one with 8 bytes for each axis is likely `alignments: [ulong]`, and the absent one
          `component_axis: ulong` (inferred).
          Its type is unknown; this gives its place.
          Confidence: unknown.
        doc-ref: builder-fit, ipsw-diffs
      slot_5:
        type: fb_slot(ofs_table, 5)
        doc: |-
          It is one of the three fields that slot 4 describes.
          Its type is unknown; this gives its place.
          Confidence: unknown.
        doc-ref: builder-fit, ipsw-diffs
      slot_6:
        type: fb_slot(ofs_table, 6)
        doc: |-
          It is the empty vector or the likely `alignments`, and not the absent field (fitted).
          Its type is unknown; this gives its place.
          Confidence: unknown.
        doc-ref: builder-fit, ipsw-diffs
  data_type:
    doc: |-
      An element type as a pair of numbers. (4, 3) is fp16, (4, 6) fp32 and (1, 6) int32 (tested). By analogy,
      (1, 0) is int8, (1, 3) int16, (0, 0) uint8, (0, 3) uint16 and (0, 6) uint32 (inferred). Types below one
      byte exist, such as int4 (read), and their numbers are unknown.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      component_type_slot:
        type: fb_slot(ofs_table, 0)
      component_type:
        pos: component_type_slot.ofs_field
        type: u1
        if: component_type_slot.present
        doc: |-
          In the runtime, 0 is unsigned, 1 is signed and 4 is floating point. The field's width is not tested.
          Confidence: read.
        doc-ref: MediaAnalysisExplorer, runtime-callers
      component_pack_slot:
        type: fb_slot(ofs_table, 1)
      component_pack:
        pos: component_pack_slot.ofs_field
        type: u4
        if: component_pack_slot.present
        doc: |-
          A code for the width of an element. The field's own width is not tested.
          Confidence: read.
        doc-ref: MediaAnalysisExplorer
  surface_desc:
    doc: |-
      An image. Real files have these, but no slot is known. The runtime's object has a pixel format, two
      sizes and a stride for each plane. It numbers the formats 0 for `420v` or `420f`, 1 `L008`, 2 `BGRA`,
      3 `RGBA`, 7 `L00h`, 11 `RGhA` and 12 `RGfA` (read), and a file may use the same numbers (inferred).
      Confidence: unknown.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs, runtime-callers
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
  function:
    doc: |-
      The record of a function. Enumerated shapes seem to compile to one function each.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      inputs_slot:
        type: fb_slot(ofs_table, 0)
      inputs:
        pos: inputs_slot.ofs_field
        type: ulong_vector(inputs_slot.ofs_field)
        if: inputs_slot.present
        doc: |-
          Symbols of the operands that the caller fills.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      outputs_slot:
        type: fb_slot(ofs_table, 1)
      outputs:
        pos: outputs_slot.ofs_field
        type: ulong_vector(outputs_slot.ofs_field)
        if: outputs_slot.present
        doc: |-
          Symbols of the operands that the caller reads.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      blocks_slot:
        type: fb_slot(ofs_table, 2)
      blocks:
        pos: blocks_slot.ofs_field
        type: block_vector(blocks_slot.ofs_field)
        if: blocks_slot.present
        doc: |-
          The blocks that make up its body.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      slot_3:
        type: fb_slot(ofs_table, 3)
        doc: |-
          Nothing is known of it.
          Its type is unknown; this gives its place.
          Confidence: unknown.
        doc-ref: MediaAnalysisExplorer
      inouts_slot:
        type: fb_slot(ofs_table, 4)
      inouts:
        pos: inouts_slot.ofs_field
        type: ulong_vector(inouts_slot.ofs_field)
        if: inouts_slot.present
        doc: |-
          Symbols of the operands that are read and written. No file is known to have had one.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  block:
    doc: |-
      A sequence of operations.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      operations_slot:
        type: fb_slot(ofs_table, 0)
      operations:
        pos: operations_slot.ofs_field
        type: ulong_vector(operations_slot.ofs_field)
        if: operations_slot.present
        doc: |-
          Symbols of its operations.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      inputs_slot:
        type: fb_slot(ofs_table, 1)
      inputs:
        pos: inputs_slot.ofs_field
        type: ulong_vector(inputs_slot.ofs_field)
        if: inputs_slot.present
        doc: |-
          Symbols of the operands that it reads.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      outputs_slot:
        type: fb_slot(ofs_table, 2)
      outputs:
        pos: outputs_slot.ofs_field
        type: ulong_vector(outputs_slot.ofs_field)
        if: outputs_slot.present
        doc: |-
          Symbols of the operands that it writes.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      inouts_slot:
        type: fb_slot(ofs_table, 3)
      inouts:
        pos: inouts_slot.ofs_field
        type: ulong_vector(inouts_slot.ofs_field)
        if: inouts_slot.present
        doc: |-
          Symbols of the operands that it reads and writes.
          Confidence: read.
        doc-ref: MediaAnalysisExplorer
  kernel:
    doc: |-
      The record of an operation. That this is the table which Apple calls KernelInfo is inferred. In Espresso
      an operation also has 64-bit ids of the events that it waits for, and of one that it signals (read). No
      slot is known for them.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      opcode_slot:
        type: fb_slot(ofs_table, 0)
      opcode:
        pos: opcode_slot.ofs_field
        type: u4
        enum: opcode
        if: opcode_slot.present
        doc: |-
          What runs it, and so which table its attributes have.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      frame_slot:
        type: fb_slot(ofs_table, 1)
      frame:
        pos: frame_slot.ofs_field
        type: kernel_arg_frame(frame_slot.ofs_field)
        if: frame_slot.present
        doc: |-
          Its arguments.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  kernel_arg_frame:
    doc: |-
      The arguments of an operation. The frame's own symbol does not point at a record.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      attributes_slot:
        type: fb_slot(ofs_table, 0)
      attributes:
        pos: attributes_slot.ofs_field
        type: u8
        if: attributes_slot.present
        doc: |-
          The symbol of the record that has its attributes.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      inputs_slot:
        type: fb_slot(ofs_table, 1)
      inputs:
        pos: inputs_slot.ofs_field
        type: ulong_vector(inputs_slot.ofs_field)
        if: inputs_slot.present
        doc: |-
          Symbols of the operands that it reads.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      outputs_slot:
        type: fb_slot(ofs_table, 2)
      outputs:
        pos: outputs_slot.ofs_field
        type: ulong_vector(outputs_slot.ofs_field)
        if: outputs_slot.present
        doc: |-
          Symbols of the operands that it writes.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      inouts_slot:
        type: fb_slot(ofs_table, 3)
      inouts:
        pos: inouts_slot.ofs_field
        type: ulong_vector(inouts_slot.ofs_field)
        if: inouts_slot.present
        doc: |-
          Symbols of the operands that it reads and writes.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  ane_inference_attrs:
    doc: |-
      The attributes of a Neural Engine operation. A real record has 44 more bytes, of unknown meaning.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, builder-fit, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      companion_slot:
        type: fb_slot(ofs_table, 0)
      companion:
        pos: companion_slot.ofs_field
        type: fb_string(companion_slot.ofs_field)
        if: companion_slot.present
        doc: |-
          The path of its `model.anehash` or `model.hwx`, from the folder of the `.e5`.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      entry_slot:
        type: fb_slot(ofs_table, 1)
      entry:
        pos: entry_slot.ofs_field
        type: fb_string(entry_slot.ofs_field)
        if: entry_slot.present
        doc: |-
          The entry point in that program.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  cpu_inference_attrs:
    doc: |-
      The attributes of an operation that Espresso's classic backend runs on the CPU.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      companion_slot:
        type: fb_slot(ofs_table, 0)
      companion:
        pos: companion_slot.ofs_field
        type: fb_string(companion_slot.ofs_field)
        if: companion_slot.present
        doc: |-
          The path of its network, such as `model.espresso.net`, from the folder of the `.e5`.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      entry_slot:
        type: fb_slot(ofs_table, 1)
      entry:
        pos: entry_slot.ofs_field
        type: fb_string(entry_slot.ofs_field)
        if: entry_slot.present
        doc: |-
          The entry point in that network.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  eir_inference_attrs:
    doc: |-
      The attributes of an operation that Espresso's EIR backend runs on the CPU. Its opcode and its known
      fields are those of the classic backend, but Apple has a separate table for it (read), so other slots may
      differ.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      companion_slot:
        type: fb_slot(ofs_table, 0)
      companion:
        pos: companion_slot.ofs_field
        type: fb_string(companion_slot.ofs_field)
        if: companion_slot.present
        doc: |-
          The path of its network, from the folder of the `.e5`.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      entry_slot:
        type: fb_slot(ofs_table, 1)
      entry:
        pos: entry_slot.ofs_field
        type: fb_string(entry_slot.ofs_field)
        if: entry_slot.present
        doc: |-
          The entry point in that network.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  cast_attrs:
    doc: |-
      The attributes of a cast. No slot is known.
      Confidence: unknown.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
  bnns_cpu_inference_attrs:
    doc: |-
      The attributes of an operation that BNNS runs.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      slot_0:
        type: fb_slot(ofs_table, 0)
        doc: |-
          One byte, which has always been 2.
          Its type is unknown; this gives its place.
          Confidence: unknown.
        doc-ref: MediaAnalysisExplorer
      companion_slot:
        type: fb_slot(ofs_table, 1)
      companion:
        pos: companion_slot.ofs_field
        type: fb_string(companion_slot.ofs_field)
        if: companion_slot.present
        doc: |-
          The path of its `bnns_program.bnnsir`, from the folder of the `.e5`.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      entry_slot:
        type: fb_slot(ofs_table, 2)
      entry:
        pos: entry_slot.ofs_field
        type: fb_string(entry_slot.ofs_field)
        if: entry_slot.present
        doc: |-
          The entry point in that program.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  build_info:
    doc: |-
      The record that says what compiled the file, and from which source.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ane-linux-experiments
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      entries_slot:
        type: fb_slot(ofs_table, 0)
      entries:
        pos: entries_slot.ofs_field
        type: key_value_pair_vector(entries_slot.ofs_field)
        if: entries_slot.present
        doc: |-
          The entries, probably sorted by key (inferred). No reader should rely on their order. The length of
          `input-file-path` shifts most offsets in the file.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  key_value_pair:
    doc: |-
      One entry of the build info.
      Confidence: tested.
    doc-ref: MediaAnalysisExplorer, ipsw-diffs
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      ofs_table:
        value: ofs_pointer + to_target
      key_slot:
        type: fb_slot(ofs_table, 0)
      key:
        pos: key_slot.ofs_field
        type: fb_string(key_slot.ofs_field)
        if: key_slot.present
        doc: |-
          The entry's name, such as `espressoc-version`.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
      value_slot:
        type: fb_slot(ofs_table, 1)
      value:
        pos: value_slot.ofs_field
        type: fb_string(value_slot.ofs_field)
        if: value_slot.present
        doc: |-
          The entry's value, which may be absent.
          Confidence: tested.
        doc-ref: MediaAnalysisExplorer
  fb_slot:
    doc: Finds one field of a table through the table's vtable.
    params:
    - id: ofs_table
      type: s8
    - id: slot
      type: s4
    instances:
      to_vtable:
        pos: ofs_table
        type: s4
        doc: Counts backward, and may be negative.
      len_vtable:
        pos: ofs_table - to_vtable
        type: u2
      entry:
        pos: ofs_table - to_vtable + 4 + 2 * slot
        type: u2
        if: 4 + 2 * slot < len_vtable
      present:
        value: '4 + 2 * slot < len_vtable ? entry != 0 : false'
      ofs_field:
        value: ofs_table + entry
        if: present
  section_vector:
    doc: A vector of Section.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      num_items:
        pos: ofs_pointer + to_target
        type: u4
      ofs_items:
        value: ofs_pointer + to_target + 4
      items:
        pos: ofs_items
        type: section(_io.pos)
        repeat: expr
        repeat-expr: num_items
  section_data_vector:
    doc: A vector of SectionData.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      num_items:
        pos: ofs_pointer + to_target
        type: u4
      ofs_items:
        value: ofs_pointer + to_target + 4
      items:
        pos: ofs_items
        type: section_data(_io.pos)
        repeat: expr
        repeat-expr: num_items
  fb_string:
    doc: UTF-8 text, followed by a NUL.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      len_raw:
        pos: ofs_pointer + to_target
        type: u4
      ofs_raw:
        value: ofs_pointer + to_target + 4
      raw:
        pos: ofs_raw
        size: len_raw
      value:
        value: raw.to_s("UTF-8")
  fb_bytes:
    doc: A vector of bytes.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      len_raw:
        pos: ofs_pointer + to_target
        type: u4
      ofs_raw:
        value: ofs_pointer + to_target + 4
      raw:
        pos: ofs_raw
        size: len_raw
  symbol_vector:
    doc: A vector of Symbol.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      num_items:
        pos: ofs_pointer + to_target
        type: u4
      ofs_items:
        value: ofs_pointer + to_target + 4
      items:
        pos: ofs_items
        type: symbol(_io.pos)
        repeat: expr
        repeat-expr: num_items
  ulong_vector:
    doc: A vector of ulong.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      num_items:
        pos: ofs_pointer + to_target
        type: u4
      ofs_items:
        value: ofs_pointer + to_target + 4
      items:
        pos: ofs_items
        type: u8
        repeat: expr
        repeat-expr: num_items
  block_vector:
    doc: A vector of Block.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      num_items:
        pos: ofs_pointer + to_target
        type: u4
      ofs_items:
        value: ofs_pointer + to_target + 4
      items:
        pos: ofs_items
        type: block(_io.pos)
        repeat: expr
        repeat-expr: num_items
  key_value_pair_vector:
    doc: A vector of KeyValuePair.
    params:
    - id: ofs_pointer
      type: s8
      doc: Where the four-byte offset that leads here lies.
    seq:
    - id: to_target
      type: u4
    instances:
      num_items:
        pos: ofs_pointer + to_target
        type: u4
      ofs_items:
        value: ofs_pointer + to_target + 4
      items:
        pos: ofs_items
        type: key_value_pair(_io.pos)
        repeat: expr
        repeat-expr: num_items
  section_search:
    doc: Finds the section named __sym_desc__. Kaitai has no loops, so it recurses.
    params:
    - id: index
      type: s4
    instances:
      rest:
        type: section_search(index + 1)
        if: not is_here
      is_here:
        value: '(_root.program.sections.items[index].name_slot.present ? _root.program.sections.items[index].name.raw == [95, 95, 115, 121, 109, 95, 100, 101, 115, 99, 95, 95].as<bytes> : false)'
      found:
        value: 'is_here ? index : rest.found.as<s4>'
instances:
  descriptor_search:
    type: section_search(0)
  descriptor_section:
    value: _root.program.sections.items[descriptor_search.found]
    doc: The section named __sym_desc__, which has the operands' descriptors.
enums:
  symbol_type:
    0:
      id: function
    1:
      id: operand
    2:
      id: operation
    3:
      id: attributes
  opcode:
    0:
      id: unset
      doc: The value of an absent field. It has not been seen in a file.
    1:
      id: ane_inference
      doc: One fused graph on the Neural Engine.
    2:
      id: cpu_inference
      doc: |-
        Espresso on the CPU. Two backends share this number: the operation's name ends in CpuInference or
        in EirInference.
    3:
      id: cast
      doc: |-
        A conversion at a function's edge. It seems also to repack a dense port into padded rows (inferred).
        No test of the public decoder checks this number.
    12:
      id: bnns_cpu_inference
      doc: BNNS on the CPU.
