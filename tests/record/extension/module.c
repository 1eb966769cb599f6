/* An extension in C that records through tickline.h. */
#include <Python.h>
#include <tickline.h>

void work_on_native_threads(int threads, int spans);

static PyObject* work(PyObject* self, PyObject* arguments) {
  static tickline_name whole = TICKLINE_NAME("from C");
  static tickline_name progress = TICKLINE_NAME("progress");
  int threads, spans;
  tickline_span span;
  (void)self;
  if (!PyArg_ParseTuple(arguments, "ii", &threads, &spans)) return NULL;

  PyThreadState* state = PyEval_SaveThread();
  span = tickline_begin(&whole);
  tickline_instant(&progress);
  work_on_native_threads(threads, spans);
  tickline_counter(&progress, 0.5);
  tickline_end(span);
  PyEval_RestoreThread(state);
  return PyBool_FromLong(tickline_recording());
}

static PyMethodDef methods[] = {{"work", work, METH_VARARGS, NULL}, {NULL, NULL, 0, NULL}};
static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, "native_spans", NULL, -1, methods, NULL, NULL, NULL, NULL};

PyMODINIT_FUNC PyInit_native_spans(void) {
  PyObject* module = tickline_import() < 0 ? NULL : PyModule_Create(&definition);
#ifdef Py_GIL_DISABLED
  if (module) PyUnstable_Module_SetGIL(module, Py_MOD_GIL_NOT_USED);
#endif
  return module;
}
