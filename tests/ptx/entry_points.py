"""Replaces functions of CuPy's compiled modules with Python ones.

CuPy's other compiled modules fetch these functions as C pointers, from the capsules in
``__pyx_capi__``, when they are imported. Each pointer is replaced with one to a little C function
that calls ours. A ctypes callback would do too, if it did not swallow exceptions.
"""

import ctypes
import re

from tests.emulator import build

_DECLARATIONS = """
using intptr_t = long;
using size_t = unsigned long;
struct PyObject;
extern "C" PyObject* PyObject_CallFunction(PyObject*, const char*, ...);
extern "C" long PyLong_AsLong(PyObject*);
extern "C" double PyFloat_AsDouble(PyObject*);
extern "C" void Py_DecRef(PyObject*);

// After an exception each of these returns the value at which CuPy's callers look for one.
static PyObject* as_object(PyObject* result) { return result; }
static long as_number(PyObject* result, long failed) {
  const long number = result ? PyLong_AsLong(result) : failed;
  Py_DecRef(result);
  return number;
}
static int as_int(PyObject* result) { return as_number(result, -1); }
static long as_handle(PyObject* result) { return as_number(result, 0); }
static float as_float(PyObject* result) {
  const float number = result ? PyFloat_AsDouble(result) : 0;
  Py_DecRef(result);
  return number;
}
"""
_FORMATS = {"int": "i", "unsigned int": "I", "intptr_t": "l", "size_t": "k", "PyObject *": "O"}
_RESULTS = {
    "PyObject *": "as_object",
    "int": "as_int",
    "unsigned int": "as_handle",
    "intptr_t": "as_handle",
    "float": "as_float",
}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(
    ("PyCapsule_New", ctypes.pythonapi)
)


def replace(module, functions):
    """Make each of `functions`, by name, the module's function for Python and C callers alike."""
    capsules = module.__pyx_capi__
    signatures = {name: _name_of(capsules[name]) for name in functions}
    source = "".join(_forwarder(name, ctypes.string_at(at)) for name, at in signatures.items())
    library = build.shared_library(_DECLARATIONS + source, ("-O0",), ())
    for name, function in functions.items():
        setattr(module, name, function)
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(function))  # C holds it until the process ends.
        ctypes.c_void_p.in_dll(library, f"python_{name}").value = id(function)
        capsules[name] = _new_capsule(library[f"call_{name}"], signatures[name], None)


def _forwarder(name, signature):
    """`signature` is such as ``int (intptr_t, int __pyx_skip_dispatch)``, whose end is dropped."""
    pattern = r"(.*?) ?\((?:void|(.*?)(?:, )?int __pyx_skip_dispatch.*)\)"
    result, listed = re.fullmatch(pattern, signature.decode()).groups()
    types = listed.split(", ") if listed else []
    parameters = ", ".join(f"{kind} a{at}" for at, kind in enumerate(types))
    formats = "".join(_FORMATS[kind] for kind in types)
    arguments = "".join(f", a{at}" for at in range(len(types)))
    call = f'PyObject_CallFunction(python_{name}, "({formats})"{arguments})'
    return (
        f"PyObject* python_{name};\n"
        f'extern "C" {result} call_{name}({parameters}) {{ return {_RESULTS[result]}({call}); }}\n'
    )
