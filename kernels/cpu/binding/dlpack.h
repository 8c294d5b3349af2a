// The part of DLPack's C exchange table, version 1, through which a tensor describes itself. It needs no linking.
#pragma once

#include <Python.h>

#include <cstdint>

namespace warp::binding::dlpack {

enum Kind : uint8_t { signed_integer = 0, unsigned_integer = 1, floating = 2, brain_floating = 4, boolean = 6 };

struct Tensor {
  char* data;
  int32_t device_type, device_number, ndim;
  Kind kind;
  uint8_t bits;
  uint16_t lanes;
  const int64_t *shape, *strides;
  uint64_t byte_offset;
};

struct Table {
  uint32_t major, minor;
  const void *earlier, *allocate, *export_managed, *import_managed;
  int (*describe)(void* tensor, Tensor* out);  // sets a Python error if it fails
};

// Null if the object's type offers none that is of use here.
inline const Table* table_of(PyObject* object) {
  static PyObject* const name = PyUnicode_InternFromString("__dlpack_c_exchange_api__");
  static PyObject* latest_type = nullptr;  // kept alive, so that no other type takes its address
  static const Table* latest_table = nullptr;
  PyObject* const type = reinterpret_cast<PyObject*>(Py_TYPE(object));
  if (type == latest_type) return latest_table;
  PyObject* const capsule = PyObject_GetAttr(type, name);
  const auto* table =
      static_cast<const Table*>(capsule ? PyCapsule_GetPointer(capsule, "dlpack_exchange_api") : nullptr);
  Py_XDECREF(capsule);
  if (!table) PyErr_Clear();
  if (!table || table->major != 1 || !table->describe) return nullptr;
  latest_table = table;
  Py_XSETREF(latest_type, Py_NewRef(type));
  return table;
}

}  // namespace warp::binding::dlpack
