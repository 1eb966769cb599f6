// The only file that includes CPython's internal headers.
#define Py_BUILD_CORE_MODULE
#include <Python.h>

#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#include <internal/pycore_interp.h>
#include <internal/pycore_runtime.h>
#if PY_VERSION_HEX >= 0x030E0000
#include <internal/pycore_interpframe.h>
#endif

#include "sampler/layout.h"

#define ADDRESS(pointer) ((uint64_t)(uintptr_t)(pointer))

static const tickline_opcode kOpcodes[256] = {
#include "opcode_table.inc"
};

// The interpreter's own state can be laid out differently in each patch release, so from 3.13 its
// offsets come from the running interpreter.
static int describe_globals(tickline_layout* layout) {
  PyInterpreterState* interpreter = PyInterpreterState_Main();
#if PY_VERSION_HEX >= 0x030D0000
  const _Py_DebugOffsets* offsets = &_PyRuntime.debug_offsets;
  char* state = (char*)interpreter;
  PyThreadState** first = (PyThreadState**)(state + offsets->interpreter_state.threads_head);
  struct _gil_runtime_state* gil = (void*)(state + offsets->interpreter_state.gil_runtime_state);
#elif PY_VERSION_HEX >= 0x030C0000
  PyThreadState** first = &interpreter->threads.head;
  struct _gil_runtime_state* gil = &interpreter->_gil;
#else
  PyThreadState** first = &interpreter->threads.head;
  struct _gil_runtime_state* gil = &_PyRuntime.ceval.gil;
#endif
  layout->first_thread = ADDRESS(first);
  layout->gil_begin = ADDRESS(gil);
  layout->gil_end = ADDRESS(gil + 1);
  layout->gil.last_holder = offsetof(struct _gil_runtime_state, last_holder);
  layout->gil.locked = offsetof(struct _gil_runtime_state, locked);
  layout->opcodes = ADDRESS(kOpcodes);
#if PY_VERSION_HEX >= 0x030D0000
  return 1;
#else
  // A thread can be added without the GIL, so the head of the list may change between the readings.
  PyThreadState *before = PyInterpreterState_ThreadHead(interpreter), *found = *first;
  return (found == before || before != PyInterpreterState_ThreadHead(interpreter)) &&
         _Py_atomic_load_relaxed(&gil->last_holder) == (uintptr_t)PyThreadState_Get();
#endif
}

static void describe_types(tickline_layout* layout) {
  layout->types.code = ADDRESS(&PyCode_Type);
  layout->types.str = ADDRESS(&PyUnicode_Type);
  layout->types.integer = ADDRESS(&PyLong_Type);
  layout->types.tuple = ADDRESS(&PyTuple_Type);
  layout->types.list = ADDRESS(&PyList_Type);
  layout->types.dict = ADDRESS(&PyDict_Type);
  layout->types.type = ADDRESS(&PyType_Type);
  layout->types.function = ADDRESS(&PyFunction_Type);
  layout->types.method = ADDRESS(&PyMethod_Type);
  layout->types.builtin = ADDRESS(&PyCFunction_Type);
  layout->types.builtin_method = ADDRESS(&PyCMethod_Type);
  layout->types.method_descriptor = ADDRESS(&PyMethodDescr_Type);
  layout->types.slot_wrapper = ADDRESS(&PyWrapperDescr_Type);
  layout->types.generator = ADDRESS(&PyGen_Type);
  layout->types.coroutine = ADDRESS(&PyCoro_Type);
  layout->types.module = ADDRESS(&PyModule_Type);
}

static void describe_threads(tickline_layout* layout) {
  layout->thread.size = sizeof(PyThreadState);
  layout->thread.next = offsetof(PyThreadState, next);
  layout->thread.id = offsetof(PyThreadState, id);
  layout->thread.tid = offsetof(PyThreadState, native_thread_id);
  layout->thread.chunk = offsetof(PyThreadState, datastack_chunk);
  layout->thread.top = offsetof(PyThreadState, datastack_top);
  layout->thread.limit = offsetof(PyThreadState, datastack_limit);
  layout->thread.context_version = offsetof(PyThreadState, context_ver);
#if PY_VERSION_HEX >= 0x030D0000
  layout->thread.frame = offsetof(PyThreadState, current_frame);
  layout->thread.frame_in_cframe = TICKLINE_ABSENT;
#else
  layout->thread.frame = offsetof(PyThreadState, cframe);
  layout->thread.frame_in_cframe = offsetof(_PyCFrame, current_frame);
#endif
#if PY_VERSION_HEX >= 0x030E0000
  layout->thread.task = offsetof(_PyThreadStateImpl, asyncio_running_task);
#else
  layout->thread.task = TICKLINE_ABSENT;
#endif
  layout->chunk.previous = offsetof(_PyStackChunk, previous);
  layout->chunk.top = offsetof(_PyStackChunk, top);
  layout->chunk.data = offsetof(_PyStackChunk, data);
}

static void describe_frames(tickline_layout* layout) {
  layout->frame.size = offsetof(_PyInterpreterFrame, localsplus);
  layout->frame.previous = offsetof(_PyInterpreterFrame, previous);
  layout->frame.owner = offsetof(_PyInterpreterFrame, owner);
  layout->frame.in_generator = offsetof(PyGenObject, gi_iframe);
#if PY_VERSION_HEX >= 0x030D0000
  layout->frame.code = offsetof(_PyInterpreterFrame, f_executable);
  layout->frame.instruction = offsetof(_PyInterpreterFrame, instr_ptr);
#else
  layout->frame.code = offsetof(_PyInterpreterFrame, f_code);
  layout->frame.instruction = offsetof(_PyInterpreterFrame, prev_instr);
#endif
#if PY_VERSION_HEX >= 0x030C0000
  layout->frame.function = offsetof(_PyInterpreterFrame, f_funcobj);
  layout->frame.is_entry = TICKLINE_ABSENT;
#else
  layout->frame.function = offsetof(_PyInterpreterFrame, f_func);
  layout->frame.is_entry = offsetof(_PyInterpreterFrame, is_entry);
#endif
#if defined(Py_GIL_DISABLED) && PY_VERSION_HEX >= 0x030E0000
  layout->frame.bytecode_copy = offsetof(_PyInterpreterFrame, tlbc_index);
  layout->code.copies = offsetof(PyCodeObject, co_tlbc);
  layout->code.copies_entries = offsetof(_PyCodeArray, entries);
#else
  layout->frame.bytecode_copy = layout->code.copies = layout->code.copies_entries = TICKLINE_ABSENT;
#endif
}

static void describe_code(tickline_layout* layout) {
  layout->code.size = offsetof(PyCodeObject, co_code_adaptive);
  layout->code.file = offsetof(PyCodeObject, co_filename);
  layout->code.name = offsetof(PyCodeObject, co_qualname);
  layout->code.names = offsetof(PyCodeObject, co_names);
  layout->code.lines = offsetof(PyCodeObject, co_linetable);
  layout->code.handlers = offsetof(PyCodeObject, co_exceptiontable);
  layout->code.flags = offsetof(PyCodeObject, co_flags);
  layout->code.first_line = offsetof(PyCodeObject, co_firstlineno);
  layout->code.first_traceable = offsetof(PyCodeObject, _co_firsttraceable);
  layout->code.locals = offsetof(PyCodeObject, co_nlocalsplus);
  layout->code.stack_size = offsetof(PyCodeObject, co_stacksize);
  layout->code.coroutine_mask = CO_COROUTINE | CO_ITERABLE_COROUTINE;
#if PY_VERSION_HEX >= 0x030C0000
  layout->code.frame_words = offsetof(PyCodeObject, co_framesize);
  layout->code.version = offsetof(PyCodeObject, co_version);
#else
  layout->code.frame_words = layout->code.version = TICKLINE_ABSENT;
#endif
}

static void describe_objects(tickline_layout* layout) {
#ifdef Py_GIL_DISABLED
  layout->object.references = TICKLINE_ABSENT;
#else
  layout->object.references = 0;
#endif
  layout->object.type = offsetof(PyObject, ob_type);
  layout->object.length = offsetof(PyVarObject, ob_size);
  layout->object.bytes = offsetof(PyBytesObject, ob_sval);
  layout->object.tuple_items = offsetof(PyTupleObject, ob_item);
  layout->object.list_items = offsetof(PyListObject, ob_item);
  layout->object.digits = (int32_t)PyLong_Type.tp_basicsize;
  layout->object.type_name = offsetof(PyTypeObject, tp_name);
  layout->object.function_name = offsetof(PyFunctionObject, func_qualname);
  layout->object.method_function = offsetof(PyMethodObject, im_func);
  layout->object.builtin_definition = offsetof(PyCFunctionObject, m_ml);
  layout->object.builtin_self = offsetof(PyCFunctionObject, m_self);
  layout->object.descriptor_type = offsetof(PyDescrObject, d_type);
  layout->object.descriptor_name = offsetof(PyDescrObject, d_name);
  layout->dict.keys = offsetof(PyDictObject, ma_keys);
  layout->dict.kind = offsetof(PyDictKeysObject, dk_kind);
  layout->dict.log2_index_bytes = offsetof(PyDictKeysObject, dk_log2_index_bytes);
  layout->dict.entry_count = offsetof(PyDictKeysObject, dk_nentries);
  layout->dict.indices = offsetof(PyDictKeysObject, dk_indices);
}

// CPython keeps these structs private. Each has only words after its head: an index and a sequence,
// or a range's start, step and length, before which Python 3.11 has an index.
static void describe_iterators(tickline_layout* layout) {
  layout->types.range_iterator = ADDRESS(&PyRangeIter_Type);
  layout->types.list_iterator = ADDRESS(&PyListIter_Type);
  layout->types.tuple_iterator = ADDRESS(&PyTupleIter_Type);
  layout->types.enumerate = ADDRESS(&PyEnum_Type);
  layout->types.sequence_iterator = ADDRESS(&PySeqIter_Type);  // as of a NumPy array
  layout->iterator.index = sizeof(PyObject);
  layout->iterator.sequence = sizeof(PyObject) + sizeof(Py_ssize_t);
  layout->iterator.size = (int32_t)PyRangeIter_Type.tp_basicsize;
  layout->iterator.range_length = layout->iterator.size - (int32_t)sizeof(long);
  layout->iterator.range_counts_down = PY_VERSION_HEX >= 0x030C0000;
}

static int32_t state_bits(unsigned kind, unsigned compact, unsigned ascii) {
  PyASCIIObject text;
  int32_t bits;
  memset(&text, 0, sizeof text);
  text.state.kind = kind;
  text.state.compact = compact;
  text.state.ascii = ascii;
  memcpy(&bits, &text.state, sizeof bits);
  return bits;
}

static void describe_strings(tickline_layout* layout) {
  layout->str.length = offsetof(PyASCIIObject, length);
  layout->str.state = offsetof(PyASCIIObject, state);
  layout->str.ascii_data = sizeof(PyASCIIObject);
  layout->str.compact_data = sizeof(PyCompactUnicodeObject);
  layout->str.kind_mask = state_bits(7, 0, 0);
  layout->str.compact_mask = state_bits(0, 1, 0);
  layout->str.ascii_mask = state_bits(0, 0, 1);
}

int tickline_describe_interpreter(tickline_layout* layout) {
  describe_types(layout);
  describe_threads(layout);
  describe_frames(layout);
  describe_code(layout);
  describe_objects(layout);
  describe_iterators(layout);
  describe_strings(layout);
  return describe_globals(layout);
}

#if PY_VERSION_HEX < 0x030C0000
// Whether a signal waits for the main thread to handle it. This does not need the GIL.
int tickline_signal_is_pending(void) {
  return _Py_atomic_load_relaxed(&_PyRuntime.ceval.signals_pending);
}
#endif
