/* libam._core: the module, its exceptions and its handles. */
#include "function.h"
#include "future.h"
#include "memory.h"

static PyObject *wire;
PyObject *pack_value, *unpack_value;

PyObject *call_wire(const char *name, const char *format, ...)
{
    va_list values;
    va_start(values, format);
    PyObject *args = Py_VaBuildValue(format, values);
    va_end(values);
    PyObject *interned = args ? PyUnicode_InternFromString(name) : NULL;
    PyObject *function = interned ? PyObject_GetAttr(wire, interned) : NULL;
    Py_XDECREF(interned);
    PyObject *result = function ? PyObject_Call(function, args, NULL) : NULL;
    Py_XDECREF(function);
    Py_XDECREF(args);
    return result;
}

PyObject *raise_error(int status, const char *text)
{
    PyErr_Clear();
    PyObject *error = call_wire("error_for", "(iN)", status,
                                PyUnicode_DecodeUTF8(text, (Py_ssize_t)strlen(text), "replace"));
    if (error)
        PyErr_SetObject((PyObject *)Py_TYPE(error), error);
    Py_XDECREF(error);
    return NULL;
}

PyObject *raise_status(const struct job *job, int status)
{
    if (job->am || (am_of(job) && status != AM_ERR_ARG))
        return raise_error(status, am_last_error());
    return raise_error(AM_ERR_STATE,
                       "the job has been finalized, has not started, or is the parent process's");
}

PyObject *take_exception(void)
{
    PyObject *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback);
    PyErr_NormalizeException(&type, &value, &traceback);
    if (traceback)
        PyException_SetTraceback(value, traceback);
    Py_XDECREF(type);
    Py_XDECREF(traceback);
    return value;
}

PyObject *raise_again(PyObject *exception)
{
    PyErr_Restore(new_reference(Py_TYPE(exception)), new_reference(exception),
                  PyException_GetTraceback(exception));
    return NULL;
}

PyObject *wrap_handle(struct job *job, void *handle, const char *kind, PyCapsule_Destructor release)
{
    PyObject *capsule = PyCapsule_New(handle, kind, release);
    if (capsule)
        PyCapsule_SetContext(capsule, new_reference(job));
    return capsule;
}

void *unwrap_handle(struct job *job, PyObject *capsule, const char *kind)
{
    if (PyCapsule_IsValid(capsule, kind) && PyCapsule_GetContext(capsule) == job)
        return PyCapsule_GetPointer(capsule, kind);
    return PyErr_Format(PyExc_TypeError, "%R is no %s of this job", capsule, kind);
}

static bool add_contents(PyObject *module)
{
    PyTypeObject *types[] = {&job_type,    &function_type, &array_function_type,
                             &future_type, &region_type,   &block_type};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(types); i++)
        if (PyModule_AddType(module, types[i]) < 0)
            return false;
    return PyModule_AddStringConstant(module, "version", am_version()) == 0 &&
           (wire = PyImport_ImportModule("libam._wire")) &&
           (pack_value = PyObject_GetAttrString(wire, "pack")) &&
           (unpack_value = PyObject_GetAttrString(wire, "unpack"));
}

PyMODINIT_FUNC PyInit__core(void)
{
    static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "libam._core", .m_size = -1};
    PyObject *module = PyModule_Create(&definition);
    if (module && !add_contents(module))
        Py_CLEAR(module);
    return module;
}
