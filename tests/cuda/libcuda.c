// A libcuda with no GPU behind it, to see what the real cuda-bindings make of the backend's calls.
// The signatures are those of cuda.h. Launches go back to the test, through `on_launch`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS, INVALID_VALUE, OUT_OF_MEMORY, INVALID_IMAGE = 200, INVALID_CONTEXT };
enum { CAPABILITY_MAJOR = 75, CAPABILITY_MINOR, RELAXED = 2, NON_BLOCKING = 1, DISABLE_TIMING = 2 };

void (*on_launch)(const char* name, unsigned blocks, unsigned threads, void* stream, void** arguments);
static char primary;
static __thread void* current;
static __thread int capture_mode;

static int in_context(void) { return current == &primary ? SUCCESS : INVALID_CONTEXT; }

int cuGetProcAddress_v2(const char* name, void** function, int version, unsigned long long flags, int* status) {
  *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
  return SUCCESS;
}

int cuInit(unsigned flags) { return flags ? INVALID_VALUE : SUCCESS; }
int cuDriverGetVersion(int* version) { return *version = atoi(getenv("STUB_DRIVER")), SUCCESS; }
int cuDeviceGet(int* device, int ordinal) { return *device = ordinal, SUCCESS; }
int cuDeviceGetName(char* name, int length, int device) { return strcpy(name, "Stub"), SUCCESS; }
int cuDeviceTotalMem(size_t* bytes, int device) { return *bytes = 1ul << 33, SUCCESS; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == CAPABILITY_MAJOR ? 8 : 6;
  return attribute == CAPABILITY_MAJOR || attribute == CAPABILITY_MINOR ? SUCCESS : INVALID_VALUE;
}

int cuDevicePrimaryCtxRetain(void** context, int device) { return *context = &primary, SUCCESS; }
int cuCtxGetCurrent(void** context) { return *context = current, SUCCESS; }
int cuCtxPushCurrent(void* context) { return current = context, SUCCESS; }
int cuCtxPopCurrent(void** context) { return *context = current, current = 0, SUCCESS; }
int cuThreadExchangeStreamCaptureMode(int* mode) {
  const int before = capture_mode;
  return capture_mode = *mode, *mode = before, SUCCESS;
}

int cuModuleLoadData(void** module, const void* image) {
  *module = &primary;
  return memcmp(image, "\177ELF", 4) || capture_mode != RELAXED ? INVALID_IMAGE : in_context();
}
int cuModuleGetFunction(void** function, void* module, const char* name) { return *function = strdup(name), in_context(); }
int cuLaunchKernel(void* function, unsigned gx, unsigned gy, unsigned gz, unsigned bx, unsigned by, unsigned bz,
                   unsigned shared, void* stream, void** arguments, void** extra) {
  if (gy * gz * by * bz != 1 || shared || extra || capture_mode) return INVALID_VALUE;
  return on_launch(function, gx, bx, stream, arguments), in_context();
}

int cuMemGetInfo(size_t* free, size_t* total) { return *free = 1ul << 32, *total = 1ul << 33, in_context(); }
int cuMemAlloc(void** address, size_t size) { return size >> 32 ? OUT_OF_MEMORY : (*address = malloc(size), in_context()); }
int cuMemFree(void* address) { return free(address), in_context(); }
int cuMemsetD8Async(void* address, unsigned char value, size_t size, void* stream) { return memset(address, value, size), in_context(); }
int cuMemcpyHtoDAsync(void* device, const void* host, size_t size, void* stream) { return memcpy(device, host, size), in_context(); }
int cuMemcpyDtoHAsync(void* host, void* device, size_t size, void* stream) { return memcpy(host, device, size), in_context(); }
int cuMemHostAlloc(void** address, size_t size, unsigned flags) { return *address = malloc(size), in_context(); }
int cuStreamCreate(void** stream, unsigned flags) { return *stream = malloc(1), flags == NON_BLOCKING ? in_context() : INVALID_VALUE; }
int cuEventCreate(void** event, unsigned flags) { return *event = &primary, flags == DISABLE_TIMING ? in_context() : INVALID_VALUE; }
int cuEventRecord(void* event, void* stream) { return event == &primary ? in_context() : INVALID_VALUE; }
int cuStreamWaitEvent(void* stream, void* event, unsigned flags) { return event == &primary ? in_context() : INVALID_VALUE; }
int cuStreamSynchronize(void* stream) { return in_context(); }
