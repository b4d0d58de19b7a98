// A Python extension: extension.each(f, n) returns the sum of f(0) ... f(n - 1).
#include <Python.h>

__attribute__((noipa)) static long extension_item(PyObject *function, long index) {
    PyObject *result = PyObject_CallFunction(function, "l", index);
    long value = result ? PyLong_AsLong(result) : 0;
    Py_XDECREF(result);
    return value;
}

static PyObject *extension_each(PyObject *module, PyObject *arguments) {
    PyObject *function;
    long count, sum = 0;
    if (!PyArg_ParseTuple(arguments, "Ol", &function, &count)) return NULL;
    for (long index = 0; index < count && !PyErr_Occurred(); index++) sum += extension_item(function, index);
    return PyErr_Occurred() ? NULL : PyLong_FromLong(sum);
}

static PyMethodDef methods[] = {{"each", extension_each, METH_VARARGS, NULL}, {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "extension", .m_methods = methods};

PyMODINIT_FUNC PyInit_extension(void) { return PyModule_Create(&definition); }
